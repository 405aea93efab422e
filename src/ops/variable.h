#pragma once

#include <memory>

#include "graph/scope.h"

namespace weft::ops {

/// The state behind `variable`. Throws for a missing Variable.
[[nodiscard]] const std::shared_ptr<graph::State>& state_of(const Variable& variable);
/// The state that holds the value: the flat Variable's for a member, else `state` itself.
[[nodiscard]] std::shared_ptr<graph::State> holder_of(std::shared_ptr<graph::State> state);
/// The part that belongs to `state` of a tensor that is laid out like its holder's value.
[[nodiscard]] Tensor part_of(const graph::State& state, const Tensor& whole);

/// See `graph::Context::mark_sparsely_read`. It evaluates the value.
void mark_sparsely_read(const Variable& variable);

}  // namespace weft::ops
