#include "gpu/shader/operand.h"

#include <algorithm>

#include "gpu/shader/control.h"
#include "gpu/shader/math.h"

namespace weft::gpu::shader {
namespace {

compiler::View coalesce(const Shape& shape, const Shape& strides) {
  return compiler::View{.shape = shape, .strides = strides}.coalesced();
}

}  // namespace

U32 address_of(const Shape& shape, const Shape& strides, U32 index) {
  const compiler::View flat = coalesce(shape, strides);
  U32 address = 0;
  for (std::size_t axis = flat.shape.size() - 1; axis > 0; --axis) {
    address = address + index % flat.shape[axis] * flat.strides[axis];
    index = index / flat.shape[axis];
  }
  return address + index * flat.strides[0];
}

Operand Operand::at(int axis, U32 index) const {
  Operand part = only_if(axis == cut_axis_ ? index < cut_ : index < shape_[axis]);
  part.cut_axis_ = -1;
  part.start_ = start_ + min(index, shape_[axis] - 1) * strides_[axis];
  part.shape_.erase(part.shape_.begin() + axis);
  part.strides_.erase(part.strides_.begin() + axis);
  return part;
}

Operand Operand::within(int axes, U32 index) const {
  const Shape outer(shape_.begin(), shape_.begin() + axes);
  const std::int64_t count = element_count(outer);
  Operand part = only_if(index < count);
  part.start_ = start_ + address_of(outer, {strides_.begin(), strides_.begin() + axes},
                                    min(index, count - 1));
  part.shape_.erase(part.shape_.begin(), part.shape_.begin() + axes);
  part.strides_.erase(part.strides_.begin(), part.strides_.begin() + axes);
  return part;
}

Operand Operand::transposed() const {
  Operand result = *this;
  std::reverse(result.shape_.begin(), result.shape_.end());
  std::reverse(result.strides_.begin(), result.strides_.end());
  if (cut_axis_ >= 0) result.cut_axis_ = 1 - cut_axis_;
  return result;
}

Operand Operand::with_rows_below(U32 end) const {
  Operand result = *this;
  result.cut_axis_ = 0;
  result.cut_ = min(end, shape_[0]);
  return result;
}

Operand Operand::only_if(Bool condition) const {
  Operand result = *this;
  result.valid_ = valid_ && condition;
  return result;
}

std::optional<std::int64_t> Operand::run_stride(int lanes) const {
  if (lanes == 1) return 1;
  const compiler::View flat = coalesce(shape_, strides_);
  return flat.shape.back() % lanes == 0 ? std::optional(flat.strides.back()) : std::nullopt;
}

U32 Operand::address(U32 index, int lanes) const {
  return start_ + address_of(shape_, strides_, min(index, count() - lanes));
}

Expr Operand::zero_outside(U32 index, Expr value) const {
  return choose(valid_ && index < count(), value, literal(value.type(), 0));
}

Expr Operand::load_any(U32 index, int lanes) const {
  const std::optional<std::int64_t> stride = run_stride(lanes);
  if (stride == 1) return zero_outside(index, array_.load(address(index, lanes), lanes));
  if (stride == 0) return splat(load_any(index, 1), lanes);
  return join({load_any(index, lanes / 2), load_any(index + lanes / 2, lanes / 2)});
}

bool Operand::has_packed_run(U32 index) const {
  return is_half(dtype()) && run_stride(8) == 1 && is_multiple(address(index, 8), 8);
}

U32 Operand::load_halves(U32 index, DType half) const {
  if (dtype() == half && has_packed_run(index)) {
    return U32(zero_outside(index, array_.load_words(address(index, 8) / 2, 4)));
  }
  return U32::of({pack_halves(load(index, 4), half), pack_halves(load(index + 4, 4), half)});
}

std::vector<F32> Operand::load_run(U32 index, int count) const {
  std::vector<F32> vectors;
  for (int done = 0; done < count; done = 4 * static_cast<int>(vectors.size())) {
    if (count - done >= 8 && has_packed_run(index + done)) {
      const U32 words = load_halves(index + done, dtype());
      vectors.push_back(unpack_halves(U32::of({words[0], words[1]}), dtype()));
      vectors.push_back(unpack_halves(U32::of({words[2], words[3]}), dtype()));
    } else {
      vectors.push_back(load(index + done, std::min(count - done, 4)));
    }
  }
  return vectors;
}

std::vector<std::vector<F32>> Operand::load_patch(U32 row, int rows, U32 column,
                                                  int columns) const {
  std::vector<std::vector<F32>> patch(rows, std::vector<F32>(columns));
  if (cut_axis_ >= 0 ? cut_axis_ == 1 : strides_[0] == 1 && strides_[1] != 1) {
    const auto turned = transposed().load_patch(column, columns, row, rows);
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) patch[i][j] = turned[j][i];
    }
    return patch;
  }
  for (int i = 0; i < rows; ++i) {
    const std::vector<F32> run = at(0, row + i).load_run(column, columns);
    for (int j = 0; j < columns; ++j) patch[i][j] = run[j / 4][j % 4];
  }
  return patch;
}

void Operand::store(U32 index, Expr value, Tie tie) const {
  const int lanes = value.lanes();
  if (run_stride(lanes) == 1) {
    when(valid_ && index < count(), [&] { array_.store(address(index, lanes), value, tie); });
    return;
  }
  for (int i = 0; i < lanes; ++i) store(index + i, lane(value, U32(i)), tie);
}

}  // namespace weft::gpu::shader
