#include "ops/common.h"

#include <weft/transforms.h>

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/leeway.h"

namespace weft {
namespace {

thread_local Precision ambient_precision = Precision::F32;
thread_local ops::Leeway ambient_leeway = ops::Leeway::None;

}  // namespace

PrecisionScope::PrecisionScope(Precision precision) : previous_(ambient_precision) {
  ambient_precision = precision;
}

PrecisionScope::~PrecisionScope() { ambient_precision = previous_; }

Precision PrecisionScope::current() { return ambient_precision; }

Axes::Axes(std::vector<int> axes) : list_(std::move(axes)) {
  require(!list_->empty(),
          "An empty list of axes might mean all of them or none; pass Axes() for all, or "
          "Axes::exactly(list) for those listed.");
}

Axes Axes::exactly(std::vector<int> axes) {
  Axes exact;
  exact.list_ = std::move(axes);
  return exact;
}

namespace ops {

LeewayScope::LeewayScope(Leeway leeway) : previous_(ambient_leeway) { ambient_leeway = leeway; }

LeewayScope::~LeewayScope() { ambient_leeway = previous_; }

Leeway LeewayScope::current() { return ambient_leeway; }

int axis_of(const Tensor& x, int axis) {
  static_cast<void>(x.size(axis));
  return axis < 0 ? axis + x.rank() : axis;
}

std::vector<bool> chosen_axes(const Tensor& x, const Axes& axes) {
  std::vector<bool> chosen(x.rank(), !axes.list());
  for (const int axis : axes.list().value_or(std::vector<int>())) {
    require(!chosen[axis_of(x, axis)], "A list names axis ", axis, " of ", x.shape(), " twice.");
    chosen[axis_of(x, axis)] = true;
  }
  return chosen;
}

Shape broadcast_shape(const Shape& a, const Shape& b, std::string_view op) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& other = a.size() >= b.size() ? b : a;
  auto extent = result.end() - std::ssize(other);
  for (const std::int64_t theirs : other) {
    require(*extent == theirs || *extent == 1 || theirs == 1, op, " cannot broadcast the shapes ",
            a, " and ", b, "; from the last axis on, extents must be equal or 1.");
    if (*extent == 1) *extent = theirs;
    ++extent;
  }
  return result;
}

Tensor as_rows(const Tensor& x) {
  const std::int64_t width = x.size(-1);
  return reshape(x, {element_count(with_last(x.shape(), 1)), width});
}

Shape with_last(Shape shape, std::int64_t extent) {
  shape.back() = extent;
  return shape;
}

Shape with_extent(Shape shape, int axis, std::int64_t extent) {
  shape[axis] = extent;
  return shape;
}

Tensor indices(const Shape& shape, int axis, DType dtype, const Device& device) {
  Shape line(shape.size(), 1);
  line[axis] = shape[axis];
  return broadcast_to(reshape(arange(shape[axis], dtype, device), line), shape);
}

// The half keeps the exact quotient clear of whole numbers, which a GPU's division could miss.
Tensor quotient(const Tensor& x, std::int64_t divisor) {
  return cast((cast(x, DType::F32) + 0.5) / divisor, DType::I32);
}

Tensor widen(const Tensor& x) { return cast(x, widened(x.dtype())); }

Tensor convert(const Tensor& x, DType dtype) {
  if (x.dtype() != DType::F32 || !is_half(dtype)) return cast(x, dtype);
  return graph::make<Elementwise>({x}, Scalar::Narrow, dtype);
}

Tensor narrow_again(const Tensor& x, DType dtype) {
  const auto lock = graph::node_of(x).context->lock();  // Evaluating `x` drops its inputs.
  if (is_half(dtype) && is_conversion(x, dtype, DType::F32)) return graph::node_of(x).inputs[0];
  return convert(x, dtype);
}

Tensor mixed_operand(const Tensor& x) {
  const DType wanted = operand_type(ambient_precision);
  // An f16 operand fits bf16's range, but not the other way round.
  const bool converts =
      x.dtype() == DType::F32 || (x.dtype() == DType::F16 && wanted == DType::BF16);
  return converts ? convert(x, wanted) : x;
}

Tensors in_one_family(const Tensors& tensors) {
  const bool wide = std::any_of(tensors.begin(), tensors.end(), [](const Tensor& x) {
    return x.defined() && x.dtype() == DType::F64;
  });
  Tensors result;
  for (const Tensor& x : tensors) {
    if (x.defined()) result.push_back(wide && is_floating(x.dtype()) ? cast(x, DType::F64) : x);
  }
  return result;
}

bool is_one_family(std::initializer_list<DType> dtypes) {
  return std::all_of(dtypes.begin(), dtypes.end(), [&](DType dtype) {
    return is_floating(dtype) && widened(dtype) == widened(*dtypes.begin());
  });
}

void require_inputs(bool fit, std::string_view op, std::string_view takes, const Types& inputs) {
  if (fit) return;
  std::string got;
  for (const Type& input : inputs) got += concat(got.empty() ? "" : ", ", input);
  fail(ErrorKind::InvalidArgument, op, " takes ", takes, ", but got ", got, ".");
}

bool is_first_order(const Tensors& cotangents) {
  return std::none_of(cotangents.begin() + 1, cotangents.end(),
                      [](const Tensor& cotangent) { return cotangent.defined(); });
}

}  // namespace ops
}  // namespace weft
