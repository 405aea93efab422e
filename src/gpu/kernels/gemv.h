#pragma once

#include <string>
#include <vector>

#include "gpu/kernels/gemm.h"

// A product with few rows is bound by reading its weights. A workgroup puts x into shared memory,
// through the task's norm or prologue, while its first weights are on their way. Each of its teams
// then streams a few columns' weights, a run of 16 bytes or so to a thread.

namespace weft::gpu {

struct GemvPlan {
  int run;  ///< Weights that a thread takes at once.
  int threads;
  Team team;
  int outputs;     ///< Neighbouring columns of the product for each team.
  int steps;       ///< Runs of each column that a thread has in flight.
  int rounds = 1;  ///< Of those steps, for each chunk of x in shared memory.
  /// With `Method::Bytes`, x is held in two bytes, and quantised weights never become floats.
  Method method = Method::Floats;

  [[nodiscard]] int runs() const { return rounds * steps * team.size; }
  [[nodiscard]] std::int64_t chunk() const { return std::int64_t{runs()} * run; }
  /// The vectors of 16 bytes in which shared memory holds a run of x.
  [[nodiscard]] int vectors() const { return method == Method::Bytes ? 5 : run / 4; }
  [[nodiscard]] std::string describe() const;
};

/// The plans worth timing, with the best guess first.
[[nodiscard]] std::vector<GemvPlan> gemv_plans(const Product& product, const Capabilities& device);

}  // namespace weft::gpu
