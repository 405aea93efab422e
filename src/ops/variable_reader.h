#pragma once

#include <weft/tensor.h>

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <vector>

namespace weft::ops {

/// Where `variable` begins in the flat Variable that holds it; 0 if none does.
[[nodiscard]] std::int64_t first_element(const Variable& variable);

/// Copies Variables to the host. It reads a flat Variable once, and cuts its members out there;
/// reading each member's value would build a kernel and a buffer for each.
class VariableReader {
 public:
  /// The elements as they are stored, valid until the next call.
  [[nodiscard]] std::span<const std::byte> read(const Variable& variable);

 private:
  std::map<std::shared_ptr<graph::State>, std::vector<std::byte>> flats_;
  std::vector<std::byte> loose_;
};

}  // namespace weft::ops
