#pragma once

#include "base/simd_targets.h"
// Highway comes after the choice of targets.
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cstdint>
#include <string>

namespace weft::test {

/// A suite whose tests run on each instruction set that this processor has and Weft is built for.
class SimdTest : public testing::TestWithParam<std::int64_t> {
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

inline auto simd_targets() { return testing::ValuesIn(hwy::SupportedAndGeneratedTargets()); }

inline std::string simd_target_name(const testing::TestParamInfo<std::int64_t>& info) {
  return hwy::TargetName(info.param);
}

}  // namespace weft::test
