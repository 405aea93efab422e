#include "models/placement.h"

#include <cmath>
#include <utility>

namespace weft::models {
namespace {

template <class Function>
void map_values(HostTensor& tensor, const Function& function) {
  std::vector<float> values = tensor.values();
  for (float& value : values) value = function(value);
  tensor.assign(values);
}

}  // namespace

Shape Placement::stored_shape() const {
  Shape stored = shape;
  if (transposed) std::swap(stored.end()[-2], stored.back());
  return stored;
}

Placement Placement::named(std::string other) const {
  Placement result = *this;
  result.name = std::move(other);
  return result;
}

Placement Placement::dealt(std::int64_t groups, std::int64_t item, std::int64_t first,
                           std::int64_t period) const {
  Placement result = *this;
  if (period == 0) period = shape[0] - first;
  const std::int64_t each = period / item / groups;
  result.run = element_count(shape) / shape[0];
  result.place = [=](std::int64_t index) {
    if (index < first) return index;
    const std::int64_t own = (index - first) % period / item;
    return index + (((own % each * groups) + (own / each) - own) * item);
  };
  return result;
}

Placement Placement::within(std::int64_t rows, std::int64_t first) const {
  Placement result = *this;
  result.shape[0] = rows;
  result.run = shape[1];
  result.place = [inner = place, first](std::int64_t row) {
    return first + (inner ? inner(row) : row);
  };
  return result;
}

Placement Placement::fused(int half, bool alternates) const {
  Placement result = *this;
  result.shape[1] *= 2;
  result.run = element_count(shape) / (shape[0] * shape[1]);
  result.place = [=, rows = shape[1]](std::int64_t row) {
    return alternates ? (2 * row) + half : row + (((row / rows) + half) * rows);
  };
  return result;
}

HostTensor from_stored(HostTensor stored, const Placement& placement, const nn::ParameterSpec& spec,
                       ThreadPool& pool) {
  if (placement.transposed != spec.transposed) stored.transpose(pool);
  if (placement.place) stored.gather(spec.held_shape(), placement.run, placement.place);
  stored.reshape(spec.held_shape());
  stored.set_columns(placement.columns);
  if (placement.values == Placement::Values::Same) return stored;
  stored.recode(DType::F32, pool);
  map_values(stored, [&](float value) {
    return placement.values == Placement::Values::PlusOne ? value - 1 : std::log(-value);
  });
  return stored;
}

void to_stored_values(HostTensor& tensor, Placement::Values values) {
  if (values == Placement::Values::Same) return;
  map_values(tensor, [&](float value) {
    return values == Placement::Values::PlusOne ? value + 1 : -std::exp(value);
  });
}

}  // namespace weft::models
