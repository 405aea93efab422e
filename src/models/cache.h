#pragma once

#include <weft/ops.h>

#include <cstdint>
#include <vector>

namespace weft::models {

/// What a layer keeps of a sequence's earlier tokens. A layer that reads another's keys and values
/// declares none.
struct State {
  enum class Kind : std::uint8_t {
    KeysAndValues,  ///< For each token, in the shape [heads, head size].
    Recurrent,      ///< One f32 tensor of that shape, however long the sequence is.
  };

  Kind kind = Kind::KeysAndValues;
  Shape shape{};
  std::int64_t window = 0;  ///< If positive, older tokens are never read.
};

/// The states of all layers, for several sequences.
///
/// Keys and values lie in blocks of positions, which sequences can share and to any point of which
/// they can return. The other states belong to one sequence and cannot rewind: a recurrent one, and
/// a ring of blocks in which a windowed layer overwrites its oldest tokens. Each sequence has a
/// *slot* of those, and only a snapshot of the slot can bring an earlier point back.
class Cache {
 public:
  static constexpr std::int64_t kBlockSize = 64;

  struct Size {
    std::int64_t sequences = 1;
    std::int64_t positions = 0;  ///< Of each sequence.
    std::int64_t chunk = 0;      ///< The most tokens that a sequence adds at once.
    std::int64_t snapshots = 0;  ///< The most that are kept.
  };

  /// Keys and values are held as `dtype`, where u32 stands for `ops::ByteHead`. No memory is taken
  /// before it is used.
  Cache(const std::vector<State>& states, const Size& size, DType dtype, const Device& device);

  [[nodiscard]] const Variable& operator[](std::size_t state) const {
    return entries_.at(state).memory;
  }
  /// Where a layer's keys and values lie, for rows that have `paged` blocks and i32 `slots` [B].
  [[nodiscard]] CacheLayout layout(std::size_t state, const CacheLayout& paged,
                                   const Tensor& slots) const;

  [[nodiscard]] Tensors tensors() const;
  /// With all snapshots.
  [[nodiscard]] std::uint64_t bytes() const;

  /// Whether all its states lie in blocks, so that it needs no snapshots.
  [[nodiscard]] bool can_rewind() const;
  /// Whether a sequence can at least take back its last chunk. A ring has the room for that.
  [[nodiscard]] bool can_undo() const { return !is_recurrent_; }
  /// The states in the i32 `slot` [1].
  [[nodiscard]] Tensors snapshot(const Tensor& slot) const;
  void restore(const Tensor& slot, const Tensors& snapshot) const;

 private:
  struct Entry {
    Variable memory;
    /// How much of its first axis each slot has, or 0 if it has no slots.
    std::int64_t slot_extent = 0;
  };

  Size size_;
  std::vector<Entry> entries_;
  bool is_recurrent_ = false;
};

}  // namespace weft::models
