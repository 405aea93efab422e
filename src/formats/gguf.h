#pragma once

#include <weft/block_type.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "formats/file_opener.h"
#include "formats/gguf_metadata.h"
#include "formats/stored_tensor.h"

namespace weft {

/// A block type as `StoredTensor::type` spells it: "Q4_K".
[[nodiscard]] std::string stored_type_of(BlockType type);

/// Whether `path` is a file that starts as GGUF does, or is named as if it did.
[[nodiscard]] bool is_gguf(const Path& path);

/// The parts of a split file, from the name of any one, such as "m-00002-of-00003.gguf". Any other
/// name stands alone.
[[nodiscard]] std::vector<Path> gguf_parts(const Path& path);

/// A GGUF file of version 2 or 3, or the parts of a split one. Opening reads and checks only
/// headers. A tensor's shape is outermost first, which is the reverse of the file's order. Its type
/// is "F16", "Q4_K" and so on; one that is newer than Weft is "type N", and has no bytes.
class Gguf : public TensorFile {
 public:
  /// Maps a file, and the other parts if it is split. If it is something else, the error says what.
  [[nodiscard]] static Gguf open(const Path& path, const FileOpener& opener = open_local_file);

  /// The caller keeps `bytes` alive. `source` names them in errors.
  [[nodiscard]] static Gguf from_memory(Bytes bytes, const std::string& source = "the model");
  [[nodiscard]] static Gguf from_file(const InputFile& contents, const std::string& source);

  [[nodiscard]] const GgufMetadata& metadata() const { return metadata_; }

 private:
  [[nodiscard]] static Gguf parse(const InputFile& contents, const std::string& source);
  [[nodiscard]] static Gguf open_parts(const Path& any, std::int64_t count,
                                       const FileOpener& opener);
  [[nodiscard]] std::int64_t part_count() const;

  GgufMetadata metadata_;
};

/// Writes a file without holding its tensors: declare them all, `write` their bytes in that order
/// and in pieces of any size, then `commit`. Until then an old file is as it was.
class GgufWriter {
 public:
  struct Entry {
    std::string name;
    std::string type;  ///< As `StoredTensor::type`.
    Shape shape;
  };

  GgufWriter(const Path& path, const GgufMetadata& metadata, std::span<const Entry> entries);

  void write(Bytes bytes);
  void commit();

 private:
  void append(Bytes bytes);
  void align();

  AtomicWriter file_;
  std::uint64_t alignment_;
  std::uint64_t size_ = 0;
  std::vector<std::uint64_t> bytes_left_;  ///< Of each unfinished tensor, the last one first.
};

}  // namespace weft
