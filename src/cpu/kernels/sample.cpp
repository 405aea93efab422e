#include <array>
#include <cmath>
#include <functional>
#include <span>

#include "cpu/kernels/kernels.h"
#include "cpu/memory.h"
#include "cpu/simd/rows.h"

// See `ops::Sample` for the definition. Each filter gives the least z that it keeps.

namespace weft::cpu {
namespace {

/// Below the Gumbel noise of the smallest uniform number, -ln(-ln 2⁻²⁴).
constexpr float kLeastNoise = -3;

float top_k_threshold(std::span<const float> z, float k) {
  if (!(k >= 1 && k < static_cast<float>(z.size()))) return -INFINITY;
  const ScratchArray<float> sorted(std::ssize(z));
  float* const end = std::copy(z.begin(), z.end(), sorted.data());
  float* const kth = sorted.data() + static_cast<std::int64_t>(k) - 1;
  std::nth_element(sorted.data(), kth, end, std::greater());
  return *kth;
}

float top_p_threshold(std::span<const float> z, float largest, float floor, float p) {
  if (!(p < 1)) return floor;
  double total = 0;
  for (const float value : z) total += value >= floor ? std::exp(value - largest) : 0;

  // Tokens below this together hold less than the share to be dropped, so they need no sorting.
  const double negligible = largest + std::log((1 - p) * total / static_cast<double>(z.size()));
  const ScratchArray<float> sorted(std::ssize(z));
  float* const end = std::copy_if(z.begin(), z.end(), sorted.data(), [&](float value) {
    return value == largest || (value >= floor && value >= negligible);
  });
  std::sort(sorted.data(), end, std::greater());

  double mass = 0;
  for (const float value : std::span(sorted.data(), end)) {
    mass += std::exp(value - largest);
    if (mass >= p * total) return value;
  }
  return end[-1];
}

std::int32_t draw(std::span<float> z, const std::array<float, 4>& settings, std::uint32_t key) {
  const auto [temperature, top_k, top_p, min_p] = settings;
  const bool greedy = !(temperature > 0);
  const std::int64_t count = std::ssize(z);
  simd::temper(z.data(), greedy ? 1 : temperature, count);
  const float largest = simd::largest(z.data(), count);
  if (greedy || !std::isfinite(largest)) {
    return static_cast<std::int32_t>(std::find(z.begin(), z.end(), largest) - z.begin());
  }

  float floor = top_p_threshold(z, largest, top_k_threshold(z, top_k), top_p);
  if (min_p > 0) floor = std::max(floor, largest + std::log(min_p));

  std::int32_t winner = 0;
  float best = -INFINITY;
  for (std::uint32_t token = 0; token < count; ++token) {
    const float bar = std::max(best, largest + kLeastNoise);
    token = static_cast<std::uint32_t>(simd::find_contender(z.data(), {token, count}, key, bar));
    if (token == count || z[token] < floor) continue;
    const float u = (static_cast<float>(hash(key, token) >> kUniformShift) + 0.5F) * kUniformStep;
    const float perturbed = z[token] - std::log(-std::log(u));
    if (perturbed > best) {
      best = perturbed;
      winner = static_cast<std::int32_t>(token);
    }
  }
  return winner;
}

}  // namespace

Job bind_sample(const Binding& binding) {
  return [logits = binding.input(0), settings = binding.input(1), keys = binding.input(2),
          tokens = binding.output(0)](ThreadPool& pool) {
    const std::int64_t width = logits.size(1);
    pool.parallel_for(logits.size(0), [&](std::int64_t row) {
      const ScratchArray<float> z(width);
      std::array<float, 4> row_settings{};
      logits.read(row_range(row, width), z.data());
      settings.read(row_range(row, 4), row_settings.data());
      const std::int32_t token =
          draw(std::span(z.data(), width), row_settings, keys.element<std::uint32_t>(row));
      tokens.write(Range::sized(row, 1), &token);
    });
  };
}

}  // namespace weft::cpu
