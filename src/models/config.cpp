#include <weft/language_model.h>

#include <array>
#include <cmath>

#include "base/fail.h"

namespace weft {
namespace {

struct Preset {
  std::string_view name;
  std::int64_t layers, heads, width, context, vocabulary;
};

constexpr std::int64_t kGpt2Vocabulary = 50257;
constexpr std::int32_t kGpt2EndOfText = 50256;

constexpr std::array kPresets{
    Preset{"gpt2", 12, 12, 768, 1024, kGpt2Vocabulary},
    Preset{"gpt2-medium", 24, 16, 1024, 1024, kGpt2Vocabulary},
    Preset{"gpt2-large", 36, 20, 1280, 1024, kGpt2Vocabulary},
    Preset{"gpt2-xl", 48, 25, 1600, 1024, kGpt2Vocabulary},
    Preset{"char", 6, 6, 384, 256, 65},
    Preset{"char-small", 4, 4, 128, 64, 65},
};

/// The limits are far beyond any real model, and keep every product of sizes within 64 bits.
void require_size(std::string_view name, std::int64_t size, std::int64_t limit) {
  require(size >= 1 && size <= limit, "A model's ", name, " must be from 1 to ", limit, ", not ",
          size, '.');
}

}  // namespace

ModelConfig ModelConfig::preset(std::string_view name) {
  std::string names;
  for (const Preset& preset : kPresets) {
    names += concat(names.empty() ? "" : ", ", preset.name);
    if (preset.name != name) continue;
    ModelConfig config{.layers = preset.layers,
                       .heads = preset.heads,
                       .width = preset.width,
                       .context = preset.context,
                       .vocabulary = preset.vocabulary};
    if (preset.vocabulary == kGpt2Vocabulary) {
      config.bos_id = kGpt2EndOfText;
      config.eos_ids = {kGpt2EndOfText};
    }
    return config;
  }
  fail(ErrorKind::InvalidArgument, "There is no preset \"", name, "\"; choose one of ", names, '.');
}

std::vector<std::string> ModelConfig::preset_names() {
  std::vector<std::string> names;
  names.reserve(kPresets.size());
  for (const Preset& preset : kPresets) names.emplace_back(preset.name);
  return names;
}

void ModelConfig::validate() const {
  if (architecture != "gpt2") {
    fail(ErrorKind::Unsupported, "Weft has no architecture \"", architecture,
         "\"; use a GPT-2 model.");
  }
  require_size("number of layers", layers, 1 << 12);
  require_size("number of heads", heads, 1 << 12);
  require_size("width", width, 1 << 20);
  if (hidden != 0) require_size("MLP width", hidden, 1 << 22);
  require_size("context", context, 1 << 24);
  require_size("vocabulary", vocabulary, 1 << 24);
  require(width % heads == 0, "A model's width, ", width, ", must be a multiple of its ", heads,
          " heads.");
  require(std::isfinite(norm_epsilon) && norm_epsilon > 0,
          "A model's norm epsilon must be positive, not ", norm_epsilon, '.');
}

std::int64_t ModelConfig::parameter_count() const {
  const auto linear = [](std::int64_t in, std::int64_t out) { return (in + 1) * out; };
  const std::int64_t norm = 2 * width;
  const std::int64_t block = norm + linear(width, 3 * width) + linear(width, width) + norm +
                             linear(width, mlp_width()) + linear(mlp_width(), width);
  return ((tied_head ? 1 : 2) * vocabulary + context) * width + layers * block + norm;
}

}  // namespace weft
