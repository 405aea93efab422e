#pragma once

#include <string>
#include <vector>

#include "gpu/kernels/formula.h"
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
  /// Whether x is rounded by a pass of its own, and needs no shared memory; see gemv_rounded.cpp.
  bool rounds_first = false;

  [[nodiscard]] int runs() const { return rounds * steps * team.size; }
  [[nodiscard]] std::int64_t chunk() const { return std::int64_t{runs()} * run; }
  /// The vectors of 16 bytes in which shared memory holds a run of x.
  [[nodiscard]] int vectors() const { return method == Method::Bytes ? 5 : run / 4; }
  [[nodiscard]] std::string describe() const;
};

/// The plans worth timing, with the best guess first.
[[nodiscard]] std::vector<GemvPlan> gemv_plans(const Product& product, const Capabilities& device);

/// What a team computes. Its results are numbered by row and then by column, and dealt to its
/// members.
class TeamResults {
 public:
  TeamResults(const Product& product, const GemvPlan& plan, U32 batch, U32 first_column)
      : product_(product), plan_(plan), batch_(batch), first_column_(first_column) {}

  /// A member's part of each result.
  [[nodiscard]] std::vector<Var<F32>> zeros() const;
  void prefetch(const FormulaCode& epilogue) const {
    epilogue.prefetch(index_of(plan_.team.member()), 1);
  }
  /// Adds up the members' parts, and stores the results through the epilogue.
  void finish(const FormulaCode& epilogue, const std::vector<Var<F32>>& sums) const;

 private:
  [[nodiscard]] int count() const { return static_cast<int>(product_.m) * plan_.outputs; }
  [[nodiscard]] U32 column_of(U32 result) const { return first_column_ + result % plan_.outputs; }
  [[nodiscard]] U32 index_of(U32 result) const;

  const Product& product_;
  const GemvPlan& plan_;
  U32 batch_, first_column_;
};

/// Adds the two passes of a plan that `rounds_first`.
void add_rounded_gemv(Lowering& lowering, const std::string& name, const Task& task,
                      const Product& product, const GemvPlan& plan);

}  // namespace weft::gpu
