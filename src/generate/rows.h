#pragma once

#include <weft/transforms.h>

#include <array>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "generate/sampling.h"

namespace weft::inference {

/// While all rows are within this many positions, a step sees only that much of the cache, and a
/// backend need not prepare for long rows.
inline constexpr std::int64_t kNearPositions = 512;

/// A sequence, and its row in the results of a draw.
struct Seat {
  std::size_t sequence = 0;
  std::size_t row = 0;
};

/// The `RowState` on the device, and which sequence has each row. A sequence joins or leaves
/// between any two steps. A step takes only the first rows, into which the sequences move as others
/// leave.
class Rows {
 public:
  /// The rows of one step.
  struct Batch {
    std::int64_t rows = 1;
    bool is_far = false;  ///< Whether any is beyond `kNearPositions`.
    Extras extras{};      ///< Those that any needs.
    std::vector<Seat> seats{};
  };

  Rows(std::int64_t count, std::int64_t classes, const Device& device);
  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;

  [[nodiscard]] std::int64_t size() const { return std::ssize(rows_); }
  [[nodiscard]] std::int64_t taken() const;
  [[nodiscard]] bool has_extras() const;
  [[nodiscard]] std::optional<std::size_t> sequence_in(std::size_t row) const {
    return rows_[row].sequence;
  }
  /// These three are for a sequence that has joined.
  [[nodiscard]] std::size_t row_of(std::size_t sequence) const;
  [[nodiscard]] Extras extras_of(std::size_t sequence) const {
    return rows_[row_of(sequence)].extras;
  }
  void set_position(std::size_t sequence, std::int64_t position) {
    rows_[row_of(sequence)].position = position;
  }

  /// Returns the sequence's row, which the caller must `set`. It feeds `position` next.
  [[nodiscard]] std::size_t join(std::size_t sequence, Extras extras, std::int64_t position);
  void leave(std::size_t sequence);
  /// Brings all sequences into the first `count` rows, pauses the others among those, and counts
  /// one step.
  [[nodiscard]] Batch next_batch(std::int64_t count);
  /// Whether any sequence has come to another row since the last call.
  [[nodiscard]] bool take_change() { return std::exchange(has_changed_, false); }

  /// Runs each program once, and leaves all rows paused. None may be taken.
  void warm_up();

  // These are traced. Rows are written in place, so a step's recording stays valid throughout.
  /// The first `count` rows, or the one at the i32 `row` [1]. `seen` and `offsets` come only for
  /// rows of which any `adjusts` its logits.
  [[nodiscard]] RowState first(std::int64_t count, bool adjusts) const;
  [[nodiscard]] RowState get(const Tensor& row, bool adjusts) const;
  /// Writes the fields that differ from `before`, which came from `first`.
  void update_first(const RowState& before, const RowState& after) const;
  /// Writes the fields that `state` has.
  void set(const Tensor& row, const RowState& state) const;

 private:
  /// What the host knows of a row.
  struct Row {
    std::optional<std::size_t> sequence;
    bool is_paused = true;  ///< On the device. An empty row is paused before a step includes it.
    Extras extras;
    std::int64_t position = 0;  ///< Of the token that it feeds next, at most.
  };

  [[nodiscard]] std::size_t first_free() const;
  [[nodiscard]] RowState read(bool adjusts, const auto& part) const;

  Device device_;
  std::vector<Row> rows_;
  std::array<Variable, kRowFields.size()> fields_;
  bool has_changed_ = false;
  Compiled pause_;
  std::map<bool, Compiled> moves_;  ///< By whether the row adjusts its logits.
};

}  // namespace weft::inference
