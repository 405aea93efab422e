#pragma once

#include <weft/train.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace weft::train {

/// What the first rank has all ranks do next.
enum class Order : std::uint8_t { Step, Evaluate, End };

/// The processes of a run. The first makes every decision, and the others follow its orders. Each
/// method that communicates must be called by all; a process that is alone never waits.
class ProcessGroup {
 public:
  struct Rows {
    std::int64_t first = 0;
    std::int64_t end = 0;
  };

  struct Message {
    Order order = Order::Step;
    TrainEnd end = TrainEnd::Completed;  ///< With `Order::End`.
    bool cancel = false;                 ///< Whether any rank asks for the run to end.
  };

  ProcessGroup() = default;
  explicit ProcessGroup(Ranks ranks);

  [[nodiscard]] int size() const { return ranks_.count; }
  [[nodiscard]] bool leads() const { return ranks_.index == 0; }
  /// Empty for a process that is alone.
  [[nodiscard]] const optim::AllReduce& all_reduce() const { return ranks_.all_reduce; }
  /// This rank's part of `rows` rows. The parts differ by at most one row.
  [[nodiscard]] Rows share(std::int64_t rows) const;

  /// Whether this rank does that piece of work, if all take turns.
  [[nodiscard]] bool has_turn(std::int64_t piece) const { return piece % size() == ranks_.index; }

  /// Waits for all ranks.
  void meet() const;
  [[nodiscard]] double sum(double value) const;
  void sum_each(std::span<float> values) const {
    if (size() > 1) ranks_.all_reduce(values);
  }
  /// Returns the first rank's order, with the wishes of all to cancel.
  Message exchange(const Message& own) const;
  /// Throws on every rank unless all have the same `description` of the run.
  void require_agreement(std::string_view description) const;

 private:
  Ranks ranks_;
};

}  // namespace weft::train
