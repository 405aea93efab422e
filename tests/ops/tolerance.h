#pragma once

// How far a result of the op table may be from the expected one. Each element's bound adds up three
// parts, of which the last two exist only where something is really rounded to a half or a byte:
//
// - what f32 arithmetic may lose;
// - one step of the half, if the result is one, since two devices may round to either neighbour;
// - the roundings of the terms of its sum, of which the case declares the number.

#include <gtest/gtest.h>

#include <cstdint>

#include "ops/table.h"

namespace weft::test {

enum class Pass : std::uint8_t { Forward, Backward };

[[nodiscard]] testing::AssertionResult is_within_tolerance(const Case& op, Pass pass,
                                                           const Tensor& actual,
                                                           const Tensor& expected);

}  // namespace weft::test
