#pragma once

#include <weft/language_model.h>

#include <string>
#include <string_view>

#include "models/host_tensor.h"

// Where llama.cpp's files differ from those of transformers, tensor by tensor.

namespace weft::models {

inline constexpr std::string_view kGgufEmbedding = "token_embd.weight";
inline constexpr std::string_view kGgufPositions = "position_embd.weight";
inline constexpr std::string_view kGgufHead = "output.weight";
inline constexpr std::string_view kGgufRopeDivisors = "rope_freqs.weight";

/// The value of `general.architecture`: Mistral counts as "llama".
[[nodiscard]] std::string gguf_architecture(const ModelConfig& config);

/// How GGUF stores a parameter.
struct GgufSlot {
  std::string name;         ///< Such as "blk.3.attn_q.weight".
  std::string_view role;    ///< Such as "attn_q".
  std::int64_t layer = -1;  ///< Negative outside the blocks.
  /// Whether the matrix is the transpose of transformers'. GGUF's are always [out, in].
  bool transposed = false;
  /// If positive, the rows that rotary embedding pairs up are neighbours, and each head has this
  /// many pairs. transformers puts the two half a head apart.
  std::int64_t pairs = 0;
};

[[nodiscard]] GgufSlot gguf_slot(const nn::ParameterSpec& spec, const ModelConfig& config);

/// The type that llama.cpp's recipe of this name gives a parameter. What it does not quantise is
/// f32, and a matrix whose rows fit no block is f16.
[[nodiscard]] Encoding quantized_encoding(const nn::ParameterSpec& spec, const ModelConfig& config,
                                          Quantization quantization);

}  // namespace weft::models
