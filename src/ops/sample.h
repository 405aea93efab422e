#pragma once

#include "graph/op.h"

namespace weft::ops {

/// f32 logits [B, V], f32 settings [B, 4], u32 keys [B] → i32 tokens [B]. See `weft::sample`.
///
/// With z = logit / temperature, the filters leave the tokens whose z reaches a threshold: top-k's
/// is the k-th largest z; top-p's is the largest z at which the tokens down to it hold that share
/// of the mass that top-k left; min-p's is max z + ln(min-p). The draw is the first token i among
/// those left with the largest z - ln(-ln u), where u is the uniform number of hash(key, i).
struct Sample final : graph::Op {
  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
};

}  // namespace weft::ops
