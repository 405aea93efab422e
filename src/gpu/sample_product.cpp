#include "gpu/sample_product.h"

#include <cmath>
#include <cstring>

#include "base/half.h"
#include "ops/matmul.h"
#include "ops/packed.h"
#include "quant/types.h"

namespace weft::gpu {
namespace {

using compiler::View;

constexpr std::int64_t kSide = 48;
constexpr std::int64_t kDepth = 128;

// From -4 to 4, and from -3 to 3, in patterns that a transposition or a shift would change.
int left_at(std::int64_t row, std::int64_t k) {
  return static_cast<int>(((row * 5) + (k * k) + (row * k / 7)) % 9) - 4;
}
int right_at(std::int64_t k, std::int64_t column) {
  return static_cast<int>(((column * column) + (k * 3) + (column * k / 5)) % 7) - 3;
}

template <class Element>
std::vector<std::byte> floats_of(const View& matrix, const Element& element) {
  const std::size_t size = size_of(matrix.dtype);
  std::vector<std::byte> bytes(matrix.count() * size);
  for (std::int64_t i = 0; i < matrix.shape[0]; ++i) {
    for (std::int64_t j = 0; j < matrix.shape[1]; ++j) {
      const auto value = static_cast<float>(element(i, j));
      const std::uint16_t half =
          matrix.dtype == DType::F16 ? f32_to_f16(value) : f32_to_bf16(value);
      std::memcpy(&bytes[((i * matrix.strides[0]) + (j * matrix.strides[1])) * size],
                  size == sizeof half ? static_cast<const void*>(&half) : &value, size);
    }
  }
  return bytes;
}

/// Rows of Q8_0 whose scales are 1: a byte for each weight, and then an f16 for each unit.
std::vector<std::byte> quantised_rows(const View& words) {
  const std::int64_t row_bytes = words.shape[1] * 4;
  std::vector<std::byte> bytes(words.shape[0] * row_bytes);
  const std::uint16_t one = f32_to_f16(1);
  for (std::int64_t n = 0; n < words.shape[0]; ++n) {
    std::byte* row = &bytes[n * row_bytes];
    for (std::int64_t k = 0; k < kDepth; ++k) row[k] = static_cast<std::byte>(right_at(k, n) + 128);
    for (std::int64_t unit = 0; unit < kDepth / quant::kUnit; ++unit) {
      std::memcpy(row + kDepth + (unit * sizeof one), &one, sizeof one);
    }
  }
  return bytes;
}

}  // namespace

SampleProduct::SampleProduct(compiler::Slots& slots, std::shared_ptr<const graph::Op> op,
                             const View& a, const View& b, std::int64_t columns)
    : result_(slots.add(DType::F32, {a.shape[0], columns})), depth_(a.shape[1]) {
  task_ = {.op = std::move(op),
           .inputs = {a, b},
           .outputs = {View::dense(-1, DType::F32, result_.shape)},
           .prologue = {},
           .norm = {},
           .epilogue = compiler::Formula{
               result_.count(), {{.kind = compiler::Term::Kind::Result}}, {{0, result_}}}};
}

SampleProduct SampleProduct::of_halves(compiler::Slots& slots, DType half, bool along_k) {
  const auto lines = [&] {
    return along_k ? slots.add(half, {kSide, kDepth})
                   : slots.add(half, {kDepth, kSide}).transposed(0, 1);
  };
  const View a = lines();
  return {slots, std::make_shared<ops::Matmul>(), a, lines().transposed(0, 1), kSide};
}

SampleProduct SampleProduct::quantised(compiler::Slots& slots) {
  const quant::TypeInfo& type = quant::info_of(BlockType::Q8_0);
  const ops::Packing packing{std::string(type.name), type.format, kDepth, ops::Leeway::ShortSums};
  const View a = slots.add(DType::F32, {kSide, kDepth});
  const View b = slots.add(DType::U32, {kSide, quant::row_words(type.type, kDepth)});
  return {slots, std::make_shared<ops::PackedMatmul>(packing), a, b, kSide};
}

SampleProduct SampleProduct::for_timing(compiler::Slots& slots) {
  const View a = slots.add(DType::F32, {2048, 256});
  const View b = slots.add(DType::F32, {256, 1024});
  return {slots, std::make_shared<ops::Matmul>(), a, b, b.shape[1]};
}

void SampleProduct::write_operands(const Workbench& bench) const {
  const View& a = task_.inputs[0];
  const View& b = task_.inputs[1];
  bench.write(a.slot, floats_of(a, left_at));
  bench.write(b.slot, b.dtype == DType::U32 ? quantised_rows(b) : floats_of(b, right_at));
  // New memory may still hold the right result of an earlier probe.
  bench.write(result_.slot, floats_of(result_, [](std::int64_t, std::int64_t) { return NAN; }));
}

// Rounding to bytes moves each of the 128 terms by at most 3 · 2/127, in either direction, which
// comes to about 0.2. A term that is missing or misplaced is off by a whole number.
bool SampleProduct::is_right(const Workbench& bench) const {
  constexpr float kTolerance = 1;
  const std::vector<float> found = bench.read(result_);
  for (std::int64_t i = 0; i < result_.count(); ++i) {
    int sum = 0;
    for (std::int64_t k = 0; k < depth_; ++k) sum += left_at(i / kSide, k) * right_at(k, i % kSide);
    if (!(std::abs(found[i] - static_cast<float>(sum)) < kTolerance)) return false;
  }
  return true;
}

}  // namespace weft::gpu
