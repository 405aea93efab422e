#pragma once

// All of Weft's public API. These rules hold throughout it:
//
// - A failure throws `weft::Error`, or `std::bad_alloc` if the host's own memory runs out. What
//   your callback throws passes through.
// - Text and paths are UTF-8. Counts and extents are `std::int64_t`, axes `int`, token ids
//   `std::int32_t`, and amounts of memory are bytes.
// - In a shape, B counts sequences, T and S tokens, C channels, V classes or tokens of a
//   vocabulary, H and G heads, and D the size of a head.
// - Threads may share a Device, a Tensor, a Tokenizer, a ChatTemplate, a Grammar, and a
//   LanguageModel whose parameters stay as they are. Any other object takes one thread at a time,
//   unless it says more.
// - A struct may gain members at its end, an enum values, and a variant types. So name the members
//   that you set, as in `{.top_k = 40}`, and give a `switch` a default.
// - The namespaces `chat`, `detail`, `grammar`, `graph`, `models`, `text` and `train` are private,
//   and so is whatever takes or gives their types.

#include <weft/axes.h>
#include <weft/block_type.h>
#include <weft/chat.h>
#include <weft/checked.h>
#include <weft/convolution.h>
#include <weft/device.h>
#include <weft/elementwise.h>
#include <weft/embedding.h>
#include <weft/error.h>
#include <weft/generate.h>
#include <weft/grammar.h>
#include <weft/io.h>
#include <weft/language_model.h>
#include <weft/losses.h>
#include <weft/nn.h>
#include <weft/nn/attention.h>
#include <weft/nn/convolution.h>
#include <weft/ops.h>
#include <weft/optim.h>
#include <weft/quantized.h>
#include <weft/rope.h>
#include <weft/tensor.h>
#include <weft/tokenizer.h>
#include <weft/train.h>
#include <weft/transforms.h>
#include <weft/types.h>
#include <weft/version.h>
#include <weft/webgpu.h>
