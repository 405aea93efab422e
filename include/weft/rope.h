#pragma once

#include <weft/detail/export.h>
// Rotary position embedding, from "RoFormer" (Su et al., 2021): each pair of a head's elements is
// turned by an angle that grows with the token's position.

#include <weft/ops.h>

#include <cstdint>
#include <vector>

namespace weft {

/// Which of a head's D elements make pair i.
enum class RopePairing : std::uint8_t {
  Halves,    ///< i and i + D/2, as in transformers.
  Adjacent,  ///< 2i and 2i + 1, as in the paper.
};

/// The cosines and then the sines of position · frequency, each times `magnitude`, for i32
/// `positions` [...] of 0 or more, as f32 [..., 2, frequencies]. The angles are reduced in integer
/// arithmetic, so they are as accurate at position 100,000 as at position 1.
[[nodiscard]] WEFT_API Tensor rope_rotation(const Tensor& positions,
                                            const std::vector<double>& frequencies,
                                            float magnitude = 1);

/// Turns each pair of x [B, T, H, D] by `rotation` [B or 1, T, 2, D/2], which gets no gradient. A
/// rotation of P < D/2 pairs turns the first 2P elements, as if the head ended there.
[[nodiscard]] WEFT_API Tensor rope(const Tensor& x, const Tensor& rotation,
                                   RopePairing pairing = RopePairing::Halves);

/// `cached_attention` of q and k turned by `rotation` [B, T, 2, D/2] in the `Halves` pairing, in
/// one kernel where the device has one.
[[nodiscard]] WEFT_API Tensor cached_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                               const Tensor& rotation, const Variable& cache,
                                               const CacheLayout& layout, std::int64_t window = 0,
                                               float scale = 0);

}  // namespace weft
