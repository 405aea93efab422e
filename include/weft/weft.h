#pragma once

// All of Weft's public API.

#include <weft/block_type.h>
#include <weft/chat.h>
#include <weft/checked.h>
#include <weft/device.h>
#include <weft/error.h>
#include <weft/generate.h>
#include <weft/io.h>
#include <weft/language_model.h>
#include <weft/losses.h>
#include <weft/nn.h>
#include <weft/ops.h>
#include <weft/optim.h>
#include <weft/quantized.h>
#include <weft/rope.h>
#include <weft/tensor.h>
#include <weft/tokenizer.h>
#include <weft/train.h>
#include <weft/transforms.h>
#include <weft/types.h>
