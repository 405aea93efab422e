#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "compiler/task.h"
#include "cpu/array.h"
#include "cpu/memory.h"
#include "cpu/simd/maps.h"

namespace weft::cpu {

/// A formula is interpreted a block of elements at a time: enough of them to hide the cost of
/// interpreting, and few enough that the terms stay in the first cache.
inline constexpr std::int64_t kBlock = 512;

/// Sets `count` values of this type to `constant`.
void fill(DType dtype, double constant, void* values, std::int64_t count);

/// A formula tied to memory, with a block-sized register assigned to each term.
class Formula {
 public:
  Formula(const compiler::Formula& formula, Memory memory);

  /// Where the result goes if the formula does nothing but store it, as f32 and in order; else
  /// null.
  [[nodiscard]] float* plain_destination() const { return plain_destination_; }

  /// One thread's registers.
  class Evaluator {
   public:
    explicit Evaluator(const Formula& formula);

    /// Computes and stores the elements of `range`, for which an op's first output is `result`.
    void run(Range range, const void* result = nullptr);
    /// The same for at most `kBlock` elements. Returns the values of the last term.
    const void* run_block(Range block, const void* result = nullptr);
    /// `run` for a long range. While it computes one block it fetches the next, a little with each
    /// term, so that memory and arithmetic overlap as they would in a compiled loop.
    void run_ahead(Range range);

   private:
    [[nodiscard]] std::byte* register_of(int term) const;
    const void* evaluate(int term, Range block, const void* result);
    void prefetch(std::int64_t first_line, std::int64_t end_line) const;

    const Formula& formula_;
    Scratch registers_;
    ScratchArray<const void*> values_;
    ScratchArray<const std::byte*> upcoming_;  ///< For each stream, its next block.
  };

 private:
  struct Term {
    compiler::Term::Kind kind{};
    DType dtype{};
    Array array{};
    double constant = 0;
    simd::Map map = nullptr;
    std::array<int, 3> arguments{};  ///< Those beyond the arity repeat the last.
    bool uniform = false;            ///< Equal for all elements, and so computed only once.
    bool may_borrow = true;
    /// If positive, a load repeats after this many elements, as one value for each channel does.
    /// Its register then holds a block and one period more, and is filled only once.
    std::int64_t period = 0;
    /// The store whose memory it may be computed in, or -1.
    int home = -1;
    int register_index = 0;
  };

  struct Store {
    int term = 0;
    Array array;
  };

  void add_term(const compiler::Term& source, Memory memory);
  /// For each term, the last that reads it, or the count of terms if it is stored.
  [[nodiscard]] std::vector<int> last_uses() const;
  void assign_registers(const std::vector<int>& last_use);
  void assign_homes(const compiler::Formula& formula, const std::vector<int>& last_use);

  std::vector<Term> terms_;
  std::vector<Store> stores_;
  std::vector<int> varying_;  ///< The terms that are not uniform.
  std::vector<int> streams_;  ///< The loads of arrays that are too large to be cached.
  float* plain_destination_ = nullptr;
  std::int64_t result_bytes_ = 0;
  std::int64_t register_bytes_ = 0;
  int register_count_ = 0;
};

}  // namespace weft::cpu
