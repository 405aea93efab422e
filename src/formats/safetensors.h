#pragma once

#include <weft/types.h>

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace weft {

using Metadata = std::map<std::string, std::string, std::less<>>;

/// How a stored matrix is read.
enum class Orientation : std::uint8_t { AsStored, Transposed };

/// A tensor as it lies in a file. It is valid while its `Safetensors`, or a copy of that, lives.
struct StoredTensor {
  std::string name;
  std::string type;  ///< The format's own word: "F32", "BF16", "I64", …
  Shape shape;
  Bytes bytes;  ///< Not aligned.

  /// Whether `bytes` already are elements of `dtype`, so that they can be used without `read`.
  [[nodiscard]] bool holds(DType dtype) const;

  /// Fills `out` with the elements as `dtype`. F32, F16 and BF16 become f32 or f16; any other type
  /// must be the one asked for. A finite value too large for f16 is an error.
  void read(DType dtype, std::span<std::byte> out,
            Orientation orientation = Orientation::AsStored) const;
  [[nodiscard]] std::vector<std::byte> read(DType dtype,
                                            Orientation orientation = Orientation::AsStored) const;
};

/// The tensors of a safetensors file, or of a set of shards. Opening reads and checks only headers.
class Safetensors {
 public:
  /// Maps a file, an index of shards (`*.json`), or a folder's `model.safetensors` or
  /// `model.safetensors.index.json`. If it is something else, the error says what.
  [[nodiscard]] static Safetensors open(const Path& path);

  /// The caller keeps `bytes` alive. `source` names them in errors.
  [[nodiscard]] static Safetensors from_memory(Bytes bytes, std::string source = "the model");

  /// Sorted by name.
  [[nodiscard]] const std::vector<StoredTensor>& tensors() const { return tensors_; }
  [[nodiscard]] const StoredTensor* find(std::string_view name) const;
  /// Throws an `InvalidFile` error that names a missing tensor.
  [[nodiscard]] const StoredTensor& at(std::string_view name) const;

  [[nodiscard]] const Metadata& metadata() const { return metadata_; }
  [[nodiscard]] const std::string& source() const { return source_; }

 private:
  [[nodiscard]] static Safetensors open_file(const Path& path);
  [[nodiscard]] static Safetensors open_shards(const Path& index);

  std::string source_;
  std::vector<StoredTensor> tensors_;
  Metadata metadata_;
  std::vector<MappedFile> files_;
};

/// Each tensor's shard, from a `model.safetensors.index.json`. No name leads out of its folder.
[[nodiscard]] std::map<std::string, std::string> read_shard_index(const Path& path);

/// Writes a file without holding its tensors: declare them all, `write` their bytes in that order
/// and in pieces of any size, then `commit`. Until then an old file is as it was.
class SafetensorsWriter {
 public:
  struct Entry {
    std::string name;
    DType dtype;
    Shape shape;
  };

  /// The metadata gains "format": "pt", which transformers looks for, unless it names a format.
  SafetensorsWriter(const Path& path, std::span<const Entry> entries,
                    const Metadata& metadata = {});

  void write(Bytes bytes);
  void commit();

 private:
  AtomicWriter file_;
  std::uint64_t bytes_left_ = 0;
};

}  // namespace weft
