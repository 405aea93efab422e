#pragma once

#include <weft/types.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace weft {

/// What files call the type: "F32", "BOOL" and so on.
[[nodiscard]] std::string_view stored_type_of(DType dtype);
/// The bytes of one element in a file, where a bool takes only one.
[[nodiscard]] constexpr std::size_t stored_size_of(DType dtype) {
  return dtype == DType::Bool ? 1 : size_of(dtype);
}

/// How a stored matrix is read.
enum class Orientation : std::uint8_t { AsStored, Transposed };

/// A tensor as it lies in a file. It is valid while its `TensorFile`, or a copy of that, lives.
struct StoredTensor {
  std::string name;
  std::string type{};  ///< The format's own word: "F32", "BF16", "I64", …
  Shape shape{};
  Bytes bytes{};  ///< Not aligned. Where the file is not in memory, only `in_memory()` has them.

  struct Place {
    InputFile file;
    std::uint64_t offset;
    std::uint64_t size;
  };
  std::optional<Place> unread{};  ///< Where the bytes lie while they are not in memory.
  SharedBytes copy{};             ///< Holds the bytes that `in_memory` has read.

  /// Gives the tensor that part of a file, and reads none of it.
  void place(const InputFile& file, std::uint64_t offset, std::uint64_t size);
  /// This tensor with its `bytes`, which then last as long as the result.
  [[nodiscard]] StoredTensor in_memory() const;

  /// Whether `bytes` already are elements of `dtype`, so that they can be used without `read`.
  [[nodiscard]] bool holds(DType dtype) const;

  /// Fills `out` with the elements as `dtype`. F32, F16 and BF16 become each other; any other type
  /// must be the one asked for. A finite value too large for f16 is an error.
  void read(DType dtype, std::span<std::byte> out,
            Orientation orientation = Orientation::AsStored) const;
  [[nodiscard]] std::vector<std::byte> read(DType dtype,
                                            Orientation orientation = Orientation::AsStored) const;
};

/// Named tensors in one file or several. Copies share the files.
class TensorFile {
 public:
  /// Sorted by name.
  [[nodiscard]] const std::vector<StoredTensor>& tensors() const { return tensors_; }
  [[nodiscard]] const StoredTensor* find(std::string_view name) const;
  /// Throws an `InvalidFile` error that names a missing tensor.
  [[nodiscard]] const StoredTensor& at(std::string_view name) const;

  [[nodiscard]] const std::string& source() const { return source_; }

  /// Gives back the memory of a tensor's `bytes`, once they are read. They stay valid.
  void evict(Bytes bytes) const;

 protected:
  /// Refuses a name that occurs twice.
  void sort_by_name();

  std::string source_;
  std::vector<StoredTensor> tensors_;
  std::vector<InputFile> files_;
};

/// A tensor, and where it claims to lie after its file's header.
struct PlacedTensor {
  StoredTensor tensor;
  std::uint64_t begin;
  std::uint64_t end;
};

void sort_by_place(std::vector<PlacedTensor>& tensors);

/// Nothing if an extent is negative, or if a product of extents could overflow.
[[nodiscard]] std::optional<std::uint64_t> bit_count(const Shape& shape,
                                                     std::uint64_t element_bits);

}  // namespace weft
