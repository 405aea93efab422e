#pragma once

#include <algorithm>
#include <cstdint>

namespace weft::cpu {

/// The indices from `begin` up to `end`.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] static Range sized(std::int64_t begin, std::int64_t size) {
    return {begin, begin + size};
  }

  [[nodiscard]] std::int64_t size() const { return end - begin; }
  [[nodiscard]] bool contains(std::int64_t index) const { return begin <= index && index < end; }
  /// One of the consecutive parts of `part_size` indices. The last part may have fewer.
  [[nodiscard]] Range part(std::int64_t index, std::int64_t part_size) const {
    return {begin + index * part_size, std::min(end, begin + (index + 1) * part_size)};
  }

  template <class Body>
  void for_each_part(std::int64_t part_size, const Body& body) const {
    for (std::int64_t i = 0; i * part_size < size(); ++i) body(part(i, part_size));
  }
};

}  // namespace weft::cpu
