// A convolution and the gradient of its weights as products. In a padded copy of the image, the
// address of an element of a patch is that of its window plus that of its weight. So two short
// tables take the place of the matrix of patches.

#include "ops/convolution.h"

#include <algorithm>
#include <array>
#include <vector>

#include "cpu/kernels/product.h"

namespace weft::cpu {
namespace {

using compiler::View;
using Offsets = std::vector<std::int64_t>;

/// The terms of one pass, and the most sums that it adds to. Both stay in the second cache.
constexpr std::int64_t kBlockDepth = 144;
constexpr Product::Size kBlockSize{96 * simd::kTileRows, 128};

std::span<const std::int64_t> part_of(const Offsets& offsets, Range range) {
  return std::span(offsets).subspan(range.begin, range.size());
}

/// The image [N, H, W, G, C] in f32, with the padding that its windows reach.
class PaddedImage {
 public:
  PaddedImage(const Binding& binding, const ops::ConvolutionSpec& spec)
      : image_(binding.input(0)),
        spec_(spec),
        height_(spec.windows[0].reach()),
        width_(spec.windows[1].reach()),
        pitch_(image_.size(3) * channels()) {
    // Positions whose distance is a large power of two would compete for the same few cache sets.
    if (pitch_ % 128 == 0) pitch_ += 16;
    const auto& [down, across] = spec.windows;
    for (std::int64_t n = 0; n < image_.size(0); ++n) {
      for (std::int64_t y = 0; y < down.count; ++y) {
        const std::int64_t line = (n * height_) + (y * down.stride);
        for (std::int64_t x = 0; x < across.count; ++x)
          windows_.push_back(((line * width_) + (x * across.stride)) * pitch_);
      }
    }
  }

  [[nodiscard]] std::int64_t channels() const { return image_.size(4); }
  [[nodiscard]] std::int64_t count() const { return image_.size(0) * height_ * width_ * pitch_; }
  /// Where each window begins.
  [[nodiscard]] const Offsets& windows() const { return windows_; }

  /// How far from there it meets each weight [C, height, width], when those are counted with their
  /// axes in this `order`.
  [[nodiscard]] Offsets weights(const std::array<int, 3>& order) const {
    const auto& [down, across] = spec_.windows;
    const std::array extents{channels(), down.size, across.size};
    Offsets offsets;
    std::array<std::int64_t, 3> at{};
    for (at[order[0]] = 0; at[order[0]] < extents[order[0]]; ++at[order[0]]) {
      for (at[order[1]] = 0; at[order[1]] < extents[order[1]]; ++at[order[1]]) {
        for (at[order[2]] = 0; at[order[2]] < extents[order[2]]; ++at[order[2]]) {
          const std::int64_t y = spec_.tap_for(0, at[1]) * down.dilation;
          const std::int64_t x = spec_.tap_for(1, at[2]) * across.dilation;
          offsets.push_back((((y * width_) + x) * pitch_) + at[0]);
        }
      }
    }
    return offsets;
  }

  void copy_to(float* padded, ThreadPool& pool) const {
    const std::int64_t line_size = width_ * pitch_;
    parallel_parts(pool, image_.size(0) * height_, rows_per_grain(line_size), [&](Range lines) {
      for (std::int64_t line = lines.begin; line < lines.end; ++line) {
        copy_line(line / height_, (line % height_) - spec_.windows[0].before,
                  padded + (line * line_size));
      }
    });
  }

 private:
  void copy_line(std::int64_t n, std::int64_t y, float* to) const {
    const std::int64_t before = spec_.windows[1].before;
    Range inside{std::max<std::int64_t>(before, 0), std::min(width_, before + image_.size(2))};
    if (y < 0 || y >= image_.size(1) || inside.size() <= 0) inside = {};
    std::fill(to, to + (inside.begin * pitch_), 0.0F);
    std::fill(to + (inside.end * pitch_), to + (width_ * pitch_), 0.0F);
    if (inside.size() == 0) return;
    const std::int64_t groups = image_.size(3);
    for (std::int64_t group = 0; group < groups; ++group) {
      const std::int64_t first =
          ((((n * image_.size(1)) + y) * image_.size(2) * groups) + group) * channels();
      widen(image_.matrix(first, 2, 4).with_rows({inside.begin - before, inside.end - before}),
            Matrix::of(to + (inside.begin * pitch_) + (group * channels()), inside.size(),
                       channels(), pitch_));
    }
  }

  Array image_;
  ops::ConvolutionSpec spec_;
  std::int64_t height_;
  std::int64_t width_;
  std::int64_t pitch_;  ///< From one position to the next.
  Offsets windows_;
};

/// The right operands [G, terms, columns] of a product, whose terms span several axes of a view. It
/// is a matrix along each run of terms that has one stride.
class RightOperand {
 public:
  /// `view` is [G, terms…, columns].
  RightOperand(const View& view, Memory memory)
      : terms_{.shape = {view.shape.begin() + 1, view.shape.end() - 1},
               .strides = {view.strides.begin() + 1, view.strides.end() - 1}} {
    terms_ = terms_.coalesced();
    View whole = terms_;
    whole.slot = view.slot;
    whole.dtype = view.dtype;
    whole.offset = view.offset;
    whole.shape.insert(whole.shape.begin(), view.shape.front());
    whole.strides.insert(whole.strides.begin(), view.strides.front());
    whole.shape.push_back(view.shape.back());
    whole.strides.push_back(view.strides.back());
    array_ = Array(whole, memory);
  }

  /// The terms from the first of `terms` to the end of its run, or of the range.
  [[nodiscard]] Matrix run(std::int64_t group, Range terms, Range columns) const {
    const auto last = static_cast<int>(terms_.shape.size());
    const std::int64_t length = terms_.shape.back();
    const std::int64_t first = ((group * terms_.count()) + terms.begin) * array_.size(last + 1);
    return array_.matrix(first, last, last + 1)
        .with_rows({0, std::min(length - (terms.begin % length), terms.size())})
        .with_columns(columns);
  }

  void pack(std::int64_t group, Range terms, Range columns, const simd::Panels& panels) const {
    for (std::int64_t term = terms.begin; term < terms.end;) {
      const Matrix part = run(group, {term, terms.end}, columns);
      simd::pack(part, panels.from(term - terms.begin, 0));
      term += part.rows;
    }
  }

 private:
  View terms_;
  Array array_;
};

/// Computes a block of a · b, and calls `finish(first row, sums)` for each band of its rows.
template <class Finish>
void multiply_block(const float* image, const Offsets& rows, const Offsets& terms,
                    const RightOperand& b, const Product::Block& block, const Finish& finish) {
  const std::int64_t depth = std::ssize(terms);
  const std::int64_t part_size = even_part(depth, kBlockDepth, 1);
  const ScratchMatrix sums(block.rows.size(), block.columns.size());
  const std::int64_t tiles =
      ceil_div(sums.rows, simd::kTileRows) * ceil_div(sums.columns, simd::tile_columns());
  Range{0, depth}.for_each_part(part_size, [&](Range part) {
    const ScratchPanels panels(part.size(), sums.columns);
    b.pack(block.batch, part, block.columns, panels);
    std::array<Lookahead, 1> ahead;
    if (part.end < depth)
      ahead[0] = {
          b.run(block.batch, {part.end, std::min(part.end + part_size, depth)}, block.columns),
          tiles};
    Range{0, sums.rows}.for_each_part(kBandRows, [&](Range band) {
      const Range own = Range::sized(block.rows.begin + band.begin, band.size());
      simd::multiply_gathered({image, part_of(rows, own), part_of(terms, part)}, panels,
                              sums.with_rows(band),
                              part.begin == 0 ? simd::Update::Assign : simd::Update::Add, ahead);
      if (part.end == depth) finish(band.begin, sums.with_rows(band));
    });
  });
}

/// The axes [C, height, width] of the weights, from the outermost in memory to the innermost.
std::array<int, 3> order_in_memory(const View& weights) {
  std::array order{0, 1, 2};
  std::ranges::stable_sort(order, std::greater(),
                           [&](int axis) { return weights.strides[2 + axis]; });
  return order;
}

/// The weights as [G, those three axes, O].
View by_term(const View& weights, const std::array<int, 3>& order) {
  View turned = weights;
  int place = 1;
  for (const int axis : {2 + order[0], 2 + order[1], 2 + order[2], 1}) {
    turned.shape[place] = weights.shape[axis];
    turned.strides[place++] = weights.strides[axis];
  }
  return turned;
}

}  // namespace

Job bind_convolution(const Binding& binding) {
  const View& weights = binding.task.inputs[1];
  const std::array order = order_in_memory(weights);
  const PaddedImage image(binding, binding.op<ops::Convolution>().spec);
  const Offsets terms = image.weights(order);
  const Product product(*binding.task.epilogue, binding.memory,
                        {std::ssize(image.windows()), weights.shape[1]}, std::ssize(terms));
  return [image, terms, product,
          b = RightOperand(by_term(weights, order), binding.memory)](ThreadPool& pool) {
    const ScratchArray<float> padded(image.count());
    image.copy_to(padded.data(), pool);
    product.for_each_block(
        pool, product.tiled_size(kBlockSize, pool.threads()), [&](Product::Block& block) {
          multiply_block(
              padded.data() + (block.batch * image.channels()), image.windows(), terms, b, block,
              [&](std::int64_t first, const Matrix& sums) { block.finish(first, sums); });
        });
  };
}

// The sums have a row for each weight and a column for each channel of the cotangent, which is the
// transpose of the result.
Job bind_convolution_weight_gradient(const Binding& binding) {
  const View& gradient = binding.task.outputs[0];
  const PaddedImage image(binding, binding.op<ops::ConvolutionWeightGradient>().spec);
  const Offsets weights = image.weights({0, 1, 2});
  const Product product({.count = gradient.count()}, binding.memory,
                        {std::ssize(weights), gradient.shape[1]}, std::ssize(image.windows()));
  return [image, weights, product, result = binding.output(0),
          b = RightOperand(binding.task.inputs[1], binding.memory)](ThreadPool& pool) {
    const ScratchArray<float> padded(image.count());
    image.copy_to(padded.data(), pool);
    product.for_each_block(
        pool, product.tiled_size(kBlockSize, pool.threads()), [&](const Product::Block& block) {
          const ScratchMatrix turned(block.columns.size(), block.rows.size());
          multiply_block(padded.data() + (block.batch * image.channels()), weights, image.windows(),
                         b, block, [&](std::int64_t first, const Matrix& sums) {
                           widen(sums.transposed(),
                                 turned.with_columns(Range::sized(first, sums.rows)));
                         });
          for (std::int64_t i = 0; i < turned.rows; ++i) {
            const std::int64_t channel =
                (block.batch * product.columns()) + block.columns.begin + i;
            result.write(
                Range::sized((channel * product.rows()) + block.rows.begin, turned.columns),
                turned.at(i));
          }
        });
  };
}

}  // namespace weft::cpu
