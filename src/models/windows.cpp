#include "models/windows.h"

#include <algorithm>

#include "base/fail.h"
#include "models/limits.h"

namespace weft::models {
namespace {

constexpr std::string_view kWindowKey = "attention.sliding_window";
constexpr std::string_view kPatternKey = "attention.sliding_window_pattern";

}  // namespace

LayerTest all_but_every(std::int64_t period) {
  return [period](std::int64_t layer) { return period <= 0 || (layer + 1) % period != 0; };
}

LayerTest layers_of_kind(const Json& json, const std::string& source, std::int64_t layers,
                         std::string_view kind, LayerTest usual) {
  const Json* types = json.find("layer_types");
  if (!types) return usual;
  const auto kinds = types->as<std::vector<std::string>>();
  if (std::ssize(kinds) != layers) types->reject(concat("a list of ", layers, " kinds"));
  if (std::ranges::count(kinds, kFullAttention) + std::ranges::count(kinds, kind) != layers) {
    fail(ErrorKind::Unsupported, source, " has a kind of layer in \"layer_types\" that Weft does ",
         "not support; use a model with only ", kFullAttention, " and ", kind, '.');
  }
  return [kinds](std::int64_t layer) { return kinds[layer] != kFullAttention; };
}

Json layer_types(std::int64_t layers, std::string_view kind, const LayerTest& is_of_kind) {
  Json kinds = Json::array();
  for (std::int64_t layer = 0; layer < std::min(layers, limits::kLayers); ++layer) {
    kinds.push(is_of_kind(layer) ? kind : kFullAttention);
  }
  return kinds;
}

std::int64_t window_of(const ModelConfig& config, std::int64_t layer) {
  const bool sees_all = layer < config.first_windowed_layer ||
                        std::ranges::count(config.unwindowed_layers, layer) > 0;
  return sees_all ? 0 : config.window;
}

void set_windows(ModelConfig& config, std::int64_t window, const LayerTest& is_windowed) {
  config.window = window;
  if (window == 0) return;
  config.first_windowed_layer = 0;
  for (std::int64_t layer = 0; layer < std::min(config.layers, limits::kLayers); ++layer) {
    if (is_windowed(layer)) continue;
    if (layer == config.first_windowed_layer) {
      ++config.first_windowed_layer;
    } else {
      config.unwindowed_layers.push_back(layer);
    }
  }
}

void validate_windows(const ModelConfig& config) {
  if (config.window != 0) require_size("window", config.window, INT32_MAX);
  require(config.first_windowed_layer >= 0, "A model's first layer with a window cannot be ",
          config.first_windowed_layer, '.');
  require(std::ssize(config.unwindowed_layers) <= config.layers, "A model of ", config.layers,
          " layers cannot have ", config.unwindowed_layers.size(), " without a window.");
  for (const std::int64_t layer : config.unwindowed_layers) {
    require(layer >= 0 && layer < config.layers, "A model of ", config.layers,
            " layers has no layer ", layer, " to leave without a window.");
  }
}

Json window_types(const ModelConfig& config) {
  return layer_types(config.layers, kSlidingAttention,
                     [&](std::int64_t layer) { return window_of(config, layer) > 0; });
}

// The pattern is a list with an entry for each layer, or else a period.
void windows_from_gguf(const GgufKeys& keys, std::int64_t period, ModelConfig& config) {
  const std::vector<std::int64_t> pattern = keys.per_layer(kPatternKey, config.layers);
  const bool is_list = keys.is_list(kPatternKey) && !pattern.empty();
  set_windows(config, keys.integer(kWindowKey).value_or(0),
              is_list ? LayerTest([&](std::int64_t layer) { return pattern[layer] != 0; })
                      : all_but_every(pattern.empty() ? period : pattern[0]));
}

void windows_to_gguf(const ModelConfig& config, std::int64_t period, GgufHeader& header) {
  header.set_integer(kWindowKey, config.window);
  if (period > 0 &&
      window_types(config) == layer_types(config.layers, kSlidingAttention, all_but_every(period)))
    return;
  header.set_per_layer(kPatternKey, config.layers,
                       [&](std::int64_t layer) { return window_of(config, layer) > 0; });
}

void require_no_windows(const ModelConfig& config) {
  std::int64_t windowed = 0;
  for (std::int64_t layer = 0; layer < config.layers; ++layer) {
    if (window_of(config, layer) > 0) ++windowed;
  }
  // A window that holds the whole context hides nothing, so it can be left out.
  if (windowed == 0 || config.window >= config.context) return;
  refuse_to_write(concat("a sliding window in ", windowed, " of the ", config.layers,
                         " layers of a ", config.architecture));
}

}  // namespace weft::models
