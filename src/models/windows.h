#pragma once

// Which layers of a model are of which kind, and above all which see only a window of the tokens.

#include <weft/language_model.h>

#include <functional>
#include <string_view>
#include <vector>

#include "formats/json.h"
#include "models/gguf_keys.h"

namespace weft::models {

inline constexpr std::string_view kFullAttention = "full_attention";
inline constexpr std::string_view kSlidingAttention = "sliding_attention";

using LayerTest = std::function<bool(std::int64_t layer)>;

/// True of all layers but the last of each `period`.
[[nodiscard]] LayerTest all_but_every(std::int64_t period);

/// True of the layers that the "layer_types" of a config call `kind`, where all others must be
/// `kFullAttention`. Without that list it is `usual`.
[[nodiscard]] LayerTest layers_of_kind(const Json& json, const std::string& source,
                                       std::int64_t layers, std::string_view kind, LayerTest usual);
/// Such a list.
[[nodiscard]] Json layer_types(std::int64_t layers, std::string_view kind,
                               const LayerTest& is_of_kind);

/// How many tokens a query of this layer sees, or 0 for all.
[[nodiscard]] std::int64_t window_of(const ModelConfig& config, std::int64_t layer);
void set_windows(ModelConfig& config, std::int64_t window, const LayerTest& is_windowed);
void validate_windows(const ModelConfig& config);

/// The "layer_types" of a model with windows.
[[nodiscard]] Json window_types(const ModelConfig& config);

/// For a family that llama.cpp takes to have one full layer in each `period`, unless a key says
/// otherwise.
void windows_from_gguf(const GgufKeys& keys, std::int64_t period, ModelConfig& config);
/// A `period` of 0 always lists the layers.
void windows_to_gguf(const ModelConfig& config, std::int64_t period, GgufHeader& header);

/// Throws if a window hides anything, for a family that has none in GGUF.
void require_no_windows(const ModelConfig& config);

}  // namespace weft::models
