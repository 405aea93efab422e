#include "compiler/view.h"

#include <utility>

namespace weft::compiler {

View View::dense(Slot slot, DType dtype, const Shape& shape) {
  Shape strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return {slot, dtype, shape, strides, 0};
}

bool View::is_dense() const {
  const View flat = coalesced();
  return flat.shape.size() == 1 && (flat.strides[0] == 1 || flat.shape[0] <= 1);
}

View View::coalesced() const {
  View flat{slot, dtype, {}, {}, offset};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!flat.shape.empty() && flat.strides.back() == strides[axis] * shape[axis]) {
      flat.shape.back() *= shape[axis];
      flat.strides.back() = strides[axis];
    } else {
      flat.shape.push_back(shape[axis]);
      flat.strides.push_back(strides[axis]);
    }
  }
  if (flat.shape.empty()) return {slot, dtype, {1}, {1}, offset};
  return flat;
}

std::optional<View> View::reshaped(const Shape& new_shape) const {
  View result = dense(slot, dtype, new_shape);
  result.offset = offset;
  if (count() == 0) return result;

  // From the innermost axis outwards, each new axis must divide what is left of a coalesced one.
  View rest = coalesced();
  for (std::size_t axis = new_shape.size(); axis-- > 0;) {
    if (rest.shape.back() == 1 && rest.shape.size() > 1) {
      rest.shape.pop_back();
      rest.strides.pop_back();
    }
    if (rest.shape.back() % new_shape[axis] != 0) return std::nullopt;
    result.strides[axis] = rest.strides.back();
    rest.shape.back() /= new_shape[axis];
    rest.strides.back() *= new_shape[axis];
  }
  return result;
}

View View::sliced(int axis, std::int64_t begin, std::int64_t end) const {
  View result = *this;
  result.offset += begin * strides[axis];
  result.shape[axis] = end - begin;
  return result;
}

View View::transposed(int first, int second) const {
  View result = *this;
  std::swap(result.shape[first], result.shape[second]);
  std::swap(result.strides[first], result.strides[second]);
  return result;
}

}  // namespace weft::compiler
