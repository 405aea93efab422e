#include "ops/variable_reader.h"

#include "graph/node.h"
#include "ops/variable.h"

namespace weft::ops {
namespace {

void read_whole(const Variable& variable, std::vector<std::byte>& bytes) {
  const Tensor value = variable.value();
  bytes.resize(value.count() * size_of(value.dtype()));
  value.read(bytes);
}

}  // namespace

std::int64_t first_element(const Variable& variable) {
  std::int64_t first = 0;
  for (const graph::State* member = state_of(variable).get(); member->flat;
       member = member->flat.get()) {
    first += member->first;
  }
  return first;
}

std::span<const std::byte> VariableReader::read(const Variable& variable) {
  const std::shared_ptr<graph::State>& state = state_of(variable);
  const std::shared_ptr<graph::State> holder = holder_of(state);
  if (holder == state) {
    read_whole(variable, loose_);
    return loose_;
  }
  std::vector<std::byte>& flat = flats_[holder];
  if (flat.empty()) read_whole(graph::Access::variable(holder), flat);
  const std::size_t size = size_of(state->type.dtype);
  return std::span(flat).subspan(first_element(variable) * size,
                                 element_count(state->type.shape) * size);
}

}  // namespace weft::ops
