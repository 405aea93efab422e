#pragma once

#include "base/simd_targets.h"
// Highway comes after the choice of targets.
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cstdint>
#include <string>

namespace weft::test {

/// Makes Highway choose this instruction set while it lives.
class SimdTarget {
 public:
  explicit SimdTarget(std::int64_t target) { hwy::SetSupportedTargetsForTest(target); }
  ~SimdTarget() { hwy::SetSupportedTargetsForTest(0); }
  SimdTarget(const SimdTarget&) = delete;
  SimdTarget& operator=(const SimdTarget&) = delete;
};

/// A suite whose tests run on each instruction set that this processor has and Weft is built for.
class SimdTest : public testing::TestWithParam<std::int64_t> {
  SimdTarget target_{GetParam()};
};

inline auto simd_targets() { return testing::ValuesIn(hwy::SupportedAndGeneratedTargets()); }

inline std::string simd_target_name(const testing::TestParamInfo<std::int64_t>& info) {
  return hwy::TargetName(info.param);
}

}  // namespace weft::test
