#pragma once

#include <string_view>
#include <vector>

#include "gpu/shader/value.h"

// What the threads of a workgroup do together. All threads must reach these calls, save for the
// accesses to shared memory.

namespace weft::gpu::shader {

/// An array in workgroup memory.
class Shared {
 public:
  Shared(std::string_view name, Type type, int count = 0);

  /// Makes it at least this long. Phases of a kernel that follow each other can so share an array.
  void reserve(int count) const;
  [[nodiscard]] Expr load(U32 index) const;
  void store(U32 index, Expr value) const;
  [[nodiscard]] Type type() const;
  [[nodiscard]] int memory() const { return memory_; }

 private:
  int memory_ = 0;
};

void barrier();

/// Threads that share a piece of work: `size` of them, `stride` apart. Both are powers of two.
struct Team {
  int size = 1;
  int stride = 1;

  /// This thread's place in its team.
  [[nodiscard]] U32 member() const;

  /// The members' values combined by `Code::Add`, `Min` or `Max`, lane by lane. The order is
  /// fixed, and every member gets the same bits.
  [[nodiscard]] Expr reduce(Code combine, Expr value) const {
    return reduce(combine, std::vector{value})[0];
  }
  /// The same for several values, which share the barriers.
  [[nodiscard]] std::vector<Expr> reduce(Code combine, std::vector<Expr> values) const;

  [[nodiscard]] F32 sum(F32 value) const { return F32(reduce(Code::Add, value)); }
  [[nodiscard]] F32 max(F32 value) const { return F32(reduce(Code::Max, value)); }
  /// The sum of each of many scalars.
  [[nodiscard]] std::vector<F32> sums(const std::vector<F32>& values) const;
};

/// Thread 0's value, in a form that may steer a loop with barriers in it.
[[nodiscard]] Bool uniform(Bool value);

}  // namespace weft::gpu::shader
