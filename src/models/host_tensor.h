#pragma once

#include <weft/block_type.h>
#include <weft/nn.h>

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/thread_pool.h"
#include "formats/stored_tensor.h"

namespace weft::models {

/// How the elements of a weight are held.
using Encoding = std::variant<DType, BlockType>;

/// As `StoredTensor::type` spells it.
[[nodiscard]] std::string stored_type_of(const Encoding& encoding);

/// One weight on its way between files and devices, with its bytes as a file holds them. They stay
/// in their file until something changes them.
class HostTensor {
 public:
  explicit HostTensor(const StoredTensor& stored) : stored_(stored.in_memory()) {}
  HostTensor(HostTensor&&) = default;
  HostTensor& operator=(HostTensor&&) = default;

  /// A fresh value for a parameter, in its `held_shape`. Blocks are drawn, not quantised.
  [[nodiscard]] static HostTensor random(const nn::ParameterSpec& spec, const Encoding& encoding,
                                         std::uint64_t seed, ThreadPool& pool);

  [[nodiscard]] Bytes bytes() const { return stored_.bytes; }
  [[nodiscard]] Encoding encoding() const;

  /// Converts, decodes or quantises, as need be. A `DType` must be f32, f16 or bf16.
  void recode(const Encoding& encoding, ThreadPool& pool);
  /// These two need a tensor of f32.
  [[nodiscard]] std::vector<float> values() const;
  void assign(std::span<const float> values);
  /// Recodes a matrix as its transpose.
  void transpose(const Encoding& encoding, ThreadPool& pool);
  /// Takes each run of `height * width` rows as a table, and transposes the table. Rows stay whole.
  void transpose_rows(std::int64_t height, std::int64_t width);

  [[nodiscard]] nn::Weight upload(const Device& device, ThreadPool& pool) const;

 private:
  HostTensor(std::string name, const Encoding& encoding, Shape shape);

  [[nodiscard]] std::int64_t width() const { return stored_.shape.back(); }
  [[nodiscard]] std::size_t row_count() const;
  /// Fills the tensor, a few rows at a time, with the values that `source(first_row, values)`
  /// gives.
  template <class Source>
  void fill(const Encoding& encoding, ThreadPool& pool, const Source& source);

  StoredTensor stored_;
  std::vector<std::byte> owned_;  ///< Empty while the bytes are a file's.
};

/// A key for `hash` that differs from one parameter to the next.
[[nodiscard]] std::uint32_t key_of(const nn::ParameterSpec& spec, std::uint64_t seed);

/// A fresh quantised matrix, in the `held_shape` of `spec`.
[[nodiscard]] QuantizedMatrix random_matrix(const nn::ParameterSpec& spec, BlockType type,
                                            std::uint64_t seed, const Device& device,
                                            ThreadPool& pool);

}  // namespace weft::models
