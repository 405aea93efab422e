#pragma once

#include <weft/block_type.h>
#include <weft/nn.h>

#include <functional>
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
  /// Of zeros.
  HostTensor(std::string name, const Encoding& encoding, Shape shape);
  HostTensor(HostTensor&&) = default;
  HostTensor& operator=(HostTensor&&) = default;

  /// A fresh value for a parameter, in its `held_shape`. Blocks are drawn, not quantised.
  [[nodiscard]] static HostTensor random(const nn::ParameterSpec& spec, const Encoding& encoding,
                                         std::uint64_t seed, ThreadPool& pool);

  /// From the codes [..., blocks, 16] and the exponents [..., blocks] in which transformers keeps
  /// MXFP4.
  [[nodiscard]] static HostTensor from_mxfp4(const StoredTensor& codes,
                                             const StoredTensor& exponents, const Shape& shape,
                                             ThreadPool& pool);

  [[nodiscard]] Bytes bytes() const { return stored_.bytes; }
  [[nodiscard]] Encoding encoding() const;

  /// Converts, decodes or quantises, as need be. A `DType` must be f32, f16 or bf16. Without an
  /// `order`, the columns come into the plain one unless the tensor stays in its blocks.
  void recode(const Encoding& encoding, ThreadPool& pool,
              std::optional<nn::ColumnOrder> order = {});
  /// Says in which order the columns are, and moves none.
  void set_columns(nn::ColumnOrder order) { columns_ = order; }
  /// These two need a tensor of f32.
  [[nodiscard]] std::vector<float> values() const;
  void assign(std::span<const float> values);
  /// Swaps the last two axes. A quantised tensor becomes f32.
  void transpose(ThreadPool& pool);
  /// A quantised tensor must keep its last extent.
  void reshape(Shape shape) { stored_.shape = std::move(shape); }

  // These move runs of `run` elements, which in a quantised tensor must be whole blocks.
  using Places = std::function<std::int64_t(std::int64_t)>;
  /// Becomes a tensor of this shape, whose i-th run is the one that was at `place(i)`.
  void gather(const Shape& shape, std::int64_t run, const Places& place);
  /// Copies the i-th run of `part` to `place(i)`. It needs a tensor that was made of zeros.
  void scatter(const HostTensor& part, std::int64_t run, const Places& place);

  [[nodiscard]] nn::Weight upload(const Device& device, ThreadPool& pool) const;

 private:
  [[nodiscard]] std::int64_t width() const { return stored_.shape.back(); }
  [[nodiscard]] std::size_t row_count() const;
  /// Fills the tensor, a few rows at a time, with the values that `source(first_row, values)`
  /// gives.
  template <class Source>
  void fill(const Encoding& encoding, ThreadPool& pool, const Source& source);

  void convert(const Encoding& encoding, ThreadPool& pool);
  [[nodiscard]] std::size_t bytes_of(std::int64_t run) const;

  StoredTensor stored_;
  nn::ColumnOrder columns_;
  std::vector<std::byte> owned_;  ///< Empty while the bytes are a file's.
};

/// A key for `hash` that differs from one parameter to the next.
[[nodiscard]] std::uint32_t key_of(const nn::ParameterSpec& spec, std::uint64_t seed);

/// A fresh quantised matrix, in the `held_shape` of `spec`.
[[nodiscard]] QuantizedMatrix random_matrix(const nn::ParameterSpec& spec, BlockType type,
                                            std::uint64_t seed, const Device& device,
                                            ThreadPool& pool);

}  // namespace weft::models
