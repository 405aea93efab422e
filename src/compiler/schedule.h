#pragma once

#include <vector>

#include "compiler/task.h"

namespace weft::compiler {

/// A graph to compile. It ends at `inputs`, which are distinct.
struct Function {
  /// Leaves `value` in the memory of an input.
  struct Update {
    int input = 0;
    Tensor value;
  };

  Tensors inputs;
  Tensors results;
  std::vector<Update> updates;

  /// The results, then the values of the updates.
  [[nodiscard]] Tensors outputs() const {
    Tensors all = results;
    for (const Update& update : updates) all.push_back(update.value);
    return all;
  }
};

/// A function as tasks. Its first slots hold the inputs and the next ones the results, in order and
/// each densely. All others are temporaries.
struct Schedule {
  int inputs = 0;
  int results = 0;
  Slots slots;
  std::vector<Task> tasks;
};

/// Simplifies, fuses, and moves updates into place.
[[nodiscard]] Schedule schedule(const Function& function, const Target& target);

}  // namespace weft::compiler
