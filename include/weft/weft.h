#pragma once

// All of Weft's public API.

#include <weft/device.h>
#include <weft/error.h>
#include <weft/ops.h>
#include <weft/tensor.h>
#include <weft/transforms.h>
#include <weft/types.h>
