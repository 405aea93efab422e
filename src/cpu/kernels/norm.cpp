#include "ops/norm.h"

#include <cmath>

#include "cpu/kernels/kernels.h"
#include "cpu/memory.h"
#include "cpu/simd/rows.h"

namespace weft::cpu {
namespace {

/// Writes x̂ = (x - mean) · scale for one row of `x`, and returns the scale.
float normalize(const ops::NormSpec& spec, const Array& x, std::int64_t row, float* normalized) {
  const std::int64_t width = x.size(1);
  const auto count = static_cast<float>(width);
  const float* values = x.load(row_range(row, width), normalized);
  if (spec.centered) {
    simd::rescale(values, simd::sum(values, width) / count, 1, normalized, width);
    values = normalized;
  }
  const float scale = 1 / std::sqrt(simd::dot(values, values, width) / count + spec.epsilon);
  simd::rescale(values, 0, scale, normalized, width);
  return scale;
}

/// With g = dy · gain: dx = scale · (g - mean(g) - x̂ · mean(g · x̂)), where RMSNorm has no mean(g);
/// dgain = Σ dy · x̂ and dbias = Σ dy over the rows.
class NormGradient {
 public:
  explicit NormGradient(const Binding& binding)
      : spec_(binding.op<ops::NormGradient>().spec),
        x_(binding.input(0)),
        gain_(binding.input(1)),
        dy_(binding.input(2)),
        dx_(binding.output(0)),
        dgain_(binding.output(1)),
        dbias_(binding.output(2)),
        width_(x_.size(1)) {}

  void operator()(ThreadPool& pool) const {
    const std::int64_t part_size = std::max<std::int64_t>(64, rows_per_grain(width_));
    // Each part of the rows sums its own dgain and dbias, side by side.
    const ScratchMatrix sums(ceil_div(x_.size(0), part_size), 2 * width_);
    sums.clear();
    parallel_parts(pool, x_.size(0), part_size, [&](Range rows) {
      auto* const dgain = sums.at<float>(rows.begin / part_size);
      differentiate(rows, dgain, dgain + width_);
    });
    for (std::int64_t part = 1; part < sums.rows; ++part) {
      simd::add_scaled(sums.at<float>(part), 1, sums.at<float>(0), sums.columns);
    }
    dgain_.write({0, width_}, sums.at(0));
    dbias_.write({0, width_}, sums.at(0, width_));
  }

 private:
  void differentiate(Range rows, float* dgain, float* dbias) const {
    const ScratchArray<float> gain(width_);
    const ScratchArray<float> normalized(width_);
    const ScratchArray<float> g(width_);
    gain_.read({0, width_}, gain.data());
    if (spec_.adds_one) simd::rescale(gain.data(), -1, 1, gain.data(), width_);
    const auto count = static_cast<float>(width_);
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      const float scale = normalize(spec_, x_, row, normalized.data());
      const float* dy = dy_.load(row_range(row, width_), g.data());
      simd::multiply_add(dy, normalized.data(), dgain, dgain, width_);
      simd::add_scaled(dy, 1, dbias, width_);

      simd::multiply_add(dy, gain.data(), nullptr, g.data(), width_);
      const float mean = spec_.centered ? simd::sum(g.data(), width_) / count : 0;
      const float projection = simd::dot(g.data(), normalized.data(), width_) / count;
      simd::add_scaled(normalized.data(), -projection, g.data(), width_);
      simd::rescale(g.data(), mean, scale, g.data(), width_);
      dx_.write(row_range(row, width_), g.data());
    }
  }

  ops::NormSpec spec_;
  Array x_;
  Array gain_;
  Array dy_;
  Array dx_;
  Array dgain_;
  Array dbias_;
  std::int64_t width_;
};

}  // namespace

Job bind_norm(const Binding& binding) {
  return [spec = binding.op<ops::Norm>().spec, x = binding.input(0), gain = binding.input(1),
          bias = binding.input(2), y = binding.output(0)](ThreadPool& pool) {
    const std::int64_t width = x.size(1);
    const ScratchMatrix room(2, width);
    const float* gains = gain.load({0, width}, room.at<float>(0));
    if (spec.adds_one) {
      simd::rescale(gains, -1, 1, room.at<float>(0), width);
      gains = room.at<float>(0);
    }
    const float* biases = bias.exists() ? bias.load({0, width}, room.at<float>(1)) : nullptr;
    parallel_parts(pool, x.size(0), rows_per_grain(width), [&](Range rows) {
      const ScratchArray<float> values(width);
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        normalize(spec, x, row, values.data());
        simd::multiply_add(values.data(), gains, biases, values.data(), width);
        y.write(row_range(row, width), values.data());
      }
    });
  };
}

Job bind_norm_gradient(const Binding& binding) { return NormGradient(binding); }

}  // namespace weft::cpu
