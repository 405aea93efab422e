#pragma once

// A fine-tune often moves a weight by far less than one step of its type. If the base lay on that
// type's grid, rounding to the nearest value puts the weight back where it was. Stochastic rounding
// takes the upper neighbour with a probability that grows with its nearness, so the change survives
// on average, and a layer sums thousands of weights.

#include <cstdint>
#include <span>

#include "models/host_tensor.h"

namespace weft::models {

/// True of the halves and of Q8_0. In coarser types the noise would outweigh a fine-tune.
[[nodiscard]] bool can_round_stochastically(const Encoding& encoding);

/// Moves each value to one of its two neighbours in such an `encoding`, which then holds it
/// exactly. `key` decides the draws.
void round_stochastically(std::span<float> values, const Encoding& encoding, std::uint32_t key);

}  // namespace weft::models
