#include "models/rope_settings.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "models/config_file.h"
#include "models/limits.h"
#include "models/windows.h"

namespace weft::models {
namespace {

using Scaling = RopeConfig::Scaling;

void read_yarn(const Json& settings, const std::string& source, RopeConfig& rope) {
  require_supported(settings, source, "mscale_all_dim", {nullptr, 0});
  rope.beta_fast = settings.get("beta_fast", rope.beta_fast);
  rope.beta_slow = settings.get("beta_slow", rope.beta_slow);
  rope.truncate = settings.get("truncate", rope.truncate);
  rope.attention_factor = settings.get("attention_factor", 0.0);
}

/// Whether this is LongRoPE with one list of divisors for all lengths, as `rope_to_json` writes.
bool has_fixed_divisors(const Json& settings, std::string_view type) {
  return type == "longrope" && settings.find("attention_factor") &&
         settings.at("short_factor") == settings.at("long_factor");
}

/// transformers has no name for plain divisors, but its LongRoPE holds any frequencies.
Json as_long_rope(const RopeConfig& rope, std::int64_t size, std::int64_t context) {
  std::vector<double> divisors = RopeConfig{rope.theta}.frequencies(size);
  const std::vector<double> scaled = rope.frequencies(size);
  for (std::size_t i = 0; i < scaled.size(); ++i) divisors[i] /= scaled[i];
  return Json::object({{"rope_type", "longrope"},
                       {"factor", 1.0},
                       {"attention_factor", rope.magnitude()},
                       {"original_max_position_embeddings", context},
                       {"short_factor", Json::array(divisors)},
                       {"long_factor", Json::array(divisors)}});
}

/// GGUF's attention factor multiplies this one, where transformers' replaces it.
double usual_magnitude(RopeConfig rope) {
  rope.attention_factor = 0;
  return rope.magnitude();
}

/// By how much the scaling of `rope` slows each frequency.
std::vector<float> divisors_of(const RopeConfig& rope, std::int64_t head_size) {
  const std::vector<double> plain = RopeConfig{.theta = rope.theta}.frequencies(head_size);
  const std::vector<double> scaled = rope.frequencies(head_size);
  std::vector<float> divisors(plain.size());
  std::ranges::transform(plain, scaled, divisors.begin(),
                         [](double a, double b) { return static_cast<float>(a / b); });
  return divisors;
}

/// Puts Llama 3's scaling in place of divisors that came from it, so that a saved config names it.
void recognize_llama3(RopeConfig& rope, std::int64_t longest, std::int64_t size) {
  if (rope.divisors.empty() || std::ssize(rope.divisors) != size / 2 ||
      rope.scaling != Scaling::None)
    return;
  RopeConfig guess{.theta = rope.theta,
                   .scaling = Scaling::Llama3,
                   .factor = static_cast<double>(rope.divisors.back()),
                   .attention_factor = rope.attention_factor};
  if (guess.factor <= 1) return;
  const auto is_near = [](float a, float b) { return std::abs(a - b) <= 1e-5F * b; };
  for (std::int64_t context = 1; context <= std::min(longest, limits::kContext); context *= 2) {
    guess.original_context = context;
    if (std::ranges::equal(divisors_of(guess, size), rope.divisors, is_near)) {
      rope = guess;
      return;
    }
  }
}

}  // namespace

Json rope_settings_in(const Json& json) {
  const Json* found = json.find("rope_scaling");
  if (!found || found->members().empty()) found = json.find("rope_parameters");
  return found ? *found : Json::object();
}

void set_rope_settings(Json& json, Json settings) {
  json.set("rope_scaling", nullptr).set("rope_parameters", std::move(settings));
}

RopeConfig rope_from_json(const Json& json, const std::string& source, std::int64_t context) {
  RopeConfig rope;
  rope.theta = json.get("rope_theta", rope.theta);
  const Json settings = rope_settings_in(json);
  // Settings for each kind of layer would lie under these names.
  for (const auto kind : {kFullAttention, kSlidingAttention})
    require_supported(settings, source, kind, {nullptr});
  rope.theta = settings.get("rope_theta", rope.theta);
  const std::string_view key = settings.find("rope_type") ? "rope_type" : "type";
  const auto type = settings.get<std::string>(key, "default");
  if (has_fixed_divisors(settings, type)) {
    rope.divisors = settings.get<std::vector<float>>("short_factor");
    rope.attention_factor = settings.get<double>("attention_factor");
    return rope;
  }
  require_supported(settings, source, key, {"default", "linear", "llama3", "yarn"});
  if (type == "default") return rope;

  rope.scaling = type == "linear" ? Scaling::Linear
                 : type == "yarn" ? Scaling::Yarn
                                  : Scaling::Llama3;
  rope.factor = settings.get<double>("factor");
  if (rope.scaling == Scaling::Linear) return rope;
  // transformers lets the value beside the RoPE settings override the one among them.
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  rope.original_context = json.get(kOriginal, settings.get(kOriginal, context));
  if (rope.scaling == Scaling::Yarn) {
    read_yarn(settings, source, rope);
  } else {
    rope.low_frequency_factor = settings.get<double>("low_freq_factor");
    rope.high_frequency_factor = settings.get<double>("high_freq_factor");
  }
  return rope;
}

Json rope_to_json(const RopeConfig& rope, std::int64_t size, std::int64_t context) {
  if (!rope.divisors.empty() || (rope.scaling != Scaling::Yarn && rope.magnitude() != 1)) {
    return as_long_rope(rope, size, context);
  }
  if (rope.scaling == Scaling::None) return nullptr;
  Json json = Json::object({{"rope_type", "linear"}, {"factor", rope.factor}});
  if (rope.scaling == Scaling::Linear) return json;
  json.set("original_max_position_embeddings", rope.original_context);
  if (rope.scaling == Scaling::Llama3) {
    return json.set("rope_type", "llama3")
        .set("low_freq_factor", rope.low_frequency_factor)
        .set("high_freq_factor", rope.high_frequency_factor);
  }
  if (rope.attention_factor > 0) json.set("attention_factor", rope.attention_factor);
  return json.set("rope_type", "yarn")
      .set("beta_fast", rope.beta_fast)
      .set("beta_slow", rope.beta_slow)
      .set("truncate", rope.truncate);
}

RopeConfig rope_from_gguf(const GgufKeys& keys, std::int64_t context, std::int64_t size) {
  RopeConfig rope;
  rope.theta = keys.number("rope.freq_base").value_or(rope.theta);
  const std::string type = keys.text("rope.scaling.type").value_or("linear");
  if (type != "none" && type != "linear" && type != "yarn")
    keys.refuse("rope.scaling.type", "none, linear or yarn");
  const double factor =
      keys.number("rope.scaling.factor").value_or(keys.number("rope.scale_linear").value_or(1));
  if (type != "none" && factor != 0 && factor != 1) {
    rope.scaling = type == "yarn" ? Scaling::Yarn : Scaling::Linear;
    rope.factor = factor;
  }
  if (rope.scaling == Scaling::Yarn) {
    rope.original_context = keys.integer("rope.scaling.original_context_length").value_or(context);
    rope.beta_fast = keys.number("rope.scaling.yarn_beta_fast").value_or(rope.beta_fast);
    rope.beta_slow = keys.number("rope.scaling.yarn_beta_slow").value_or(rope.beta_slow);
    rope.truncate = keys.flag("rope.scaling.yarn_truncate").value_or(rope.truncate);
  }
  if (const auto boost = keys.number("rope.scaling.attn_factor")) {
    rope.attention_factor = *boost * usual_magnitude(rope);
  }
  rope.divisors = keys.table(kGgufRopeDivisors);
  recognize_llama3(rope, context, size);
  return rope;
}

void rope_to_gguf(const RopeConfig& rope, std::int64_t size, GgufHeader& header) {
  header.set_integer("rope.dimension_count", size);
  header.set_number("rope.freq_base", rope.theta);
  if (rope.scaling == Scaling::Linear || rope.scaling == Scaling::Yarn) {
    header.set_text("rope.scaling.type", rope.scaling == Scaling::Yarn ? "yarn" : "linear");
    header.set_number("rope.scaling.factor", rope.factor);
  }
  if (rope.scaling == Scaling::Yarn) {
    if (!rope.truncate) refuse_to_write("YaRN without truncation");
    header.set_integer("rope.scaling.original_context_length", rope.original_context);
    header.set_number("rope.scaling.yarn_beta_fast", rope.beta_fast);
    header.set_number("rope.scaling.yarn_beta_slow", rope.beta_slow);
  }
  if (rope.attention_factor != 0) {
    header.set_number("rope.scaling.attn_factor", rope.attention_factor / usual_magnitude(rope));
  }
  const std::vector<float> divisors =
      rope.scaling == Scaling::Llama3 ? divisors_of(rope, size) : rope.divisors;
  if (!divisors.empty()) header.tables[std::string(kGgufRopeDivisors)] = divisors;
}

void validate_rope(const RopeConfig& rope, std::int64_t size) {
  require(size > 0 && size % 2 == 0, "RoPE turns pairs, so a model's head size cannot be ", size,
          '.');
  require_above("RoPE theta", rope.theta, 1);
  require_above("RoPE factor", rope.factor, 0);
  if (rope.attention_factor != 0) require_above("RoPE attention factor", rope.attention_factor, 0);
  if (rope.scaling == RopeConfig::Scaling::Llama3 || rope.scaling == RopeConfig::Scaling::Yarn) {
    require_size("original context", rope.original_context, limits::kContext);
    require_above("high frequency factor", rope.high_frequency_factor, rope.low_frequency_factor);
    require_above("slow beta", rope.beta_slow, 0);
    require_above("fast beta", rope.beta_fast, 0);
  }
  require(rope.divisors.empty() || std::ssize(rope.divisors) == size / 2, "A head of size ", size,
          " has ", size / 2, " RoPE frequencies, not ", rope.divisors.size(), '.');
  for (const float divisor : rope.divisors) require_above("RoPE divisors", divisor, 0);
  // Settings that are each in range may still overflow together.
  require_within("RoPE attention factor", rope.magnitude(), 0, limits::kFactor);
  for (const double frequency : rope.frequencies(size)) {
    require_within("scaled RoPE frequencies", frequency, 0, limits::kFactor);
  }
}

}  // namespace weft::models
