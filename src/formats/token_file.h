#pragma once

#include <cstdint>
#include <span>

#include "base/file.h"

namespace weft {

/// A mapped `.bin` file of token ids: nanoGPT's bare little-endian uint16, or llm.c's uint16 or
/// uint32 after a 1 KiB header. Copies share the mapping.
class TokenFile {
 public:
  explicit TokenFile(const Path& path);

  [[nodiscard]] std::int64_t size() const;

  /// Fills `ids` with those from position `first` on. Throws if the file has been written to.
  void read(std::int64_t first, std::span<std::int32_t> ids) const;

  /// Reads the whole file, and refuses the first id that is not below `vocabulary_size`.
  void check_ids(std::int64_t vocabulary_size) const;

 private:
  Path path_;
  MappedFile file_;
  Bytes ids_;
  std::size_t id_size_ = 2;
};

/// Writes llm.c's format atomically: uint16 if every id fits, else uint32.
void write_token_file(const Path& path, std::span<const std::int32_t> ids);

}  // namespace weft
