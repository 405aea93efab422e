#pragma once

#include <cstdint>
#include <vector>

#include "compiler/schedule.h"
#include "runtime/backend.h"

namespace weft::runtime {

/// A compiled function: a flat list of kernels, and a plan for their memory. It holds no buffer and
/// no tensor. Its first slots are the inputs, and the next ones the results.
struct Program {
  Program(const compiler::Schedule& schedule, Backend& backend);

  /// The memory of the temporaries and the results.
  [[nodiscard]] std::uint64_t planned_bytes() const;

  struct Temporary {
    compiler::Slot slot = 0;
    int buffer = 0;
  };

  int inputs = 0;
  int results = 0;
  compiler::Slots slots;
  std::vector<bool> is_used;  ///< For each slot, whether a kernel touches it.
  Kernels kernels;
  std::vector<Temporary> temporaries;
  std::vector<std::uint64_t> buffer_bytes;  ///< For the temporaries; the largest first.
};

}  // namespace weft::runtime
