#pragma once

// The steps of `schedule`, in their order.

#include "compiler/schedule.h"

namespace weft::compiler {

/// An equal function over new placeholders. It has only ops that `target` can run, nothing twice,
/// nothing trivial, and no empty tensor but as a constant output.
[[nodiscard]] Function simplify(const Function& function, const Target& target);

/// Tasks in which no element of a slot is written twice, and no input at all: each update is left
/// in a slot of its own, and these follow the results' slots.
[[nodiscard]] Schedule fuse(const Function& function, const Target& target);

/// Moves each norm, and each short map, that only products read into those products, where the
/// target allows it.
void fold_prologues(Schedule& schedule, const Function& function, const Target& target);

/// Lets ops overwrite their input, and updates their Variable, wherever no later task needs the old
/// value. Elsewhere it adds a copy.
void write_in_place(Schedule& schedule, const Function& function);

/// The slot in which `fuse` leaves an update, by its index.
[[nodiscard]] inline Slot update_slot(const Function& function, std::size_t update) {
  return static_cast<Slot>(function.inputs.size() + function.results.size() + update);
}

[[nodiscard]] inline Slot first_temporary(const Function& function) {
  return update_slot(function, function.updates.size());
}

}  // namespace weft::compiler
