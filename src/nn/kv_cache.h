#pragma once

#include <weft/tensor.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace weft::nn {

/// The keys and values of past tokens, for every layer of a model, in blocks of positions. A
/// `CacheLayout` says which blocks hold which sequence.
class KvCache {
 public:
  static constexpr std::int64_t kBlockSize = 64;

  struct Dimensions {
    std::int64_t layers = 0;
    std::int64_t heads = 0;  ///< Of keys and values.
    std::int64_t head_size = 0;
  };

  /// Room for `positions` tokens of each of `sequences` sequences. With u32, each head is held as
  /// an `ops::ByteHead`.
  KvCache(const Dimensions& dimensions, std::int64_t sequences, std::int64_t positions, DType dtype,
          const Device& device);

  [[nodiscard]] const Variable& layer(std::size_t index) const { return layers_.at(index); }

 private:
  std::vector<Variable> layers_;
};

}  // namespace weft::nn
