// The ways to stretch a context. Each slows some frequencies by the factor, and keeps the others.

#include <weft/language_model.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace weft {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// 0 up to `low`, 1 from `high` on, and linear between.
double ramp(double x, double low, double high) {
  return std::clamp((x - low) / (high - low), 0.0, 1.0);
}

/// Llama 3 keeps the pairs that turn often within the original context.
double llama3_share(const RopeConfig& rope, double frequency) {
  const double turns = static_cast<double>(rope.original_context) * frequency / kTurn;
  return 1 - ramp(turns, rope.low_frequency_factor, rope.high_frequency_factor);
}

/// So does YaRN (Peng et al., 2023), but its ramp is linear in the pair's index.
double yarn_share(const RopeConfig& rope, double pair, double head_size) {
  const auto pair_with = [&](double turns) {
    return head_size * std::log(static_cast<double>(rope.original_context) / (turns * kTurn)) /
           (2 * std::log(rope.theta));
  };
  const double fast = pair_with(rope.beta_fast);
  const double slow = pair_with(rope.beta_slow);
  const double low = std::max(rope.truncate ? std::floor(fast) : fast, 0.0);
  const double high = std::min(rope.truncate ? std::ceil(slow) : slow, head_size - 1);
  return ramp(pair, low, high == low ? high + 0.001 : high);
}

}  // namespace

std::vector<double> RopeConfig::frequencies(std::int64_t head_size) const {
  const auto size = static_cast<double>(head_size);
  std::vector<double> all;
  for (std::int64_t i = 0; i < head_size / 2; ++i) {
    const auto pair = static_cast<double>(i);
    const double plain = std::pow(theta, -2 * pair / size);
    double slowed_share = scaling == Scaling::Linear ? 1 : 0;
    if (scaling == Scaling::Llama3) slowed_share = llama3_share(*this, plain);
    if (scaling == Scaling::Yarn) slowed_share = yarn_share(*this, pair, size);
    all.push_back(std::lerp(plain, plain / factor, slowed_share) /
                  (divisors.empty() ? 1 : divisors.at(i)));
  }
  return all;
}

double RopeConfig::magnitude() const {
  if (attention_factor > 0) return attention_factor;
  return scaling == Scaling::Yarn && factor > 1 ? 1 + 0.1 * std::log(factor) : 1;
}

}  // namespace weft
