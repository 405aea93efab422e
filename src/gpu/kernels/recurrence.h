#pragma once

#include "gpu/kernels/lowering.h"

namespace weft::gpu {

/// The last inputs of a task, which are an `ops::Recurrence`, as one row of the batch sees them.
struct RecurrentRow {
  RecurrentRow(Kernel& k, const Task& task, U32 batch)
      : RecurrentRow(
            k.operand("states", task.inputs.end()[-3],
                      Reach::Sparse)[k.operand("slots", task.inputs.back()).load_bits(batch)],
            k.operand("spans", task.inputs.end()[-2])[batch], task.inputs[0].shape[1]) {}

  U32 length;       ///< Of its real tokens.
  Operand initial;  ///< Zeros at the start of a sequence.
  Operand last;     ///< Stores nothing if it has no real tokens.

 private:
  RecurrentRow(const Operand& state, const Operand& span, std::int64_t tokens)
      : length(min(U32::from(max(I32(span.load_any(1)), 0)), tokens)),
        initial(state.only_if(I32(span.load_any(0)) > 0)),
        last(state.only_if(length > 0)) {}
};

}  // namespace weft::gpu
