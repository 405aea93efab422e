#include "ops/loss.h"

#include <cmath>

#include "cpu/kernels/kernels.h"
#include "cpu/memory.h"
#include "cpu/simd/rows.h"

namespace weft::cpu {
namespace {

class CrossEntropy {
 public:
  explicit CrossEntropy(const Binding& binding)
      : classes_(binding.op<ops::CrossEntropy>().classes),
        slope_scale_(binding.op<ops::CrossEntropy>().slope_scale),
        logits_(binding.input(0)),
        targets_(binding.input(1)),
        losses_(binding.output(0)),
        slopes_(binding.output(1)),
        width_(logits_.size(1)) {}

  void operator()(ThreadPool& pool) const {
    parallel_parts(pool, logits_.size(0), rows_per_grain(width_), [&](Range rows) {
      const ScratchArray<float> slopes(width_);
      for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        const auto target = targets_.element<std::int32_t>(row);
        const bool counts = Range{0, classes_}.contains(target);
        const float loss = counts ? score(row, target, slopes.data()) : 0;
        std::fill(slopes.data() + (counts ? classes_ : 0), slopes.data() + width_, 0.0F);
        losses_.write(Range::sized(row, 1), &loss);
        slopes_.write(row_range(row, width_), slopes.data());
      }
    });
  }

 private:
  float score(std::int64_t row, std::int32_t target, float* slopes) const {
    const float* logits = logits_.load(Range::sized(row * width_, classes_), slopes);
    const float largest = simd::largest(logits, classes_);
    const float shortfall = largest - logits[target];
    const float total = simd::exponentiate(logits, largest, slopes, classes_);
    if (slopes_.exists()) {
      simd::rescale(slopes, 0, slope_scale_ / total, slopes, classes_);
      slopes[target] -= slope_scale_;
    }
    return shortfall + std::log(total);
  }

  std::int64_t classes_;
  float slope_scale_;
  Array logits_;
  Array targets_;
  Array losses_;
  Array slopes_;
  std::int64_t width_;
};

}  // namespace

Job bind_cross_entropy(const Binding& binding) { return CrossEntropy(binding); }

}  // namespace weft::cpu
