#pragma once

#include <weft/types.h>

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "formats/file_opener.h"
#include "formats/stored_tensor.h"

namespace weft {

using Metadata = std::map<std::string, std::string, std::less<>>;

/// The tensors of a safetensors file, or of a set of shards. Opening reads and checks only headers.
class Safetensors : public TensorFile {
 public:
  /// Maps a file, an index of shards (`*.json`), or a folder's `model.safetensors` or
  /// `model.safetensors.index.json`. If it is something else, the error says what.
  [[nodiscard]] static Safetensors open(const Path& path,
                                        const FileOpener& opener = open_local_file);

  /// The caller keeps `bytes` alive. `source` names them in errors.
  [[nodiscard]] static Safetensors from_memory(Bytes bytes, std::string source = "the model");
  [[nodiscard]] static Safetensors from_file(const InputFile& file, std::string source);

  [[nodiscard]] const Metadata& metadata() const { return metadata_; }

 private:
  [[nodiscard]] static Safetensors open_shards(const Path& index, const FileOpener& opener);

  Metadata metadata_;
  std::uint64_t header_bytes_ = 0;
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
