#pragma once

#include <optional>

#include "gpu/shader/builder.h"

namespace weft::gpu::shader {

/// A simpler value that equals a pure instruction, if there is one. Floats are never rearranged.
[[nodiscard]] std::optional<Id> simplify(Builder& builder, const Instruction& instruction);

/// The range and divisibility of an instruction, from those of its arguments.
[[nodiscard]] Known deduce(Builder& builder, const Instruction& instruction);

}  // namespace weft::gpu::shader
