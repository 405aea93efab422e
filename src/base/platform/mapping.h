#pragma once

#include <cstddef>
#include <string_view>

#include "base/file.h"

namespace weft::platform {

struct MappingEntry;

/// Owns the pages that a file is mapped to, and remembers which file that is.
///
/// The pages show whatever is written into the file later, and those beyond the end of a file that
/// was cut short raise SIGBUS. A file that is replaced or deleted leaves them as they were.
class Mapping {
 public:
  Mapping(Bytes pages, Path path, const FileStamp& stamp);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  /// Throws if the file has been written to.
  void require_unchanged() const;

  /// The sentence that tells of a change to the file that `address` lies in, or nothing if it lies
  /// in none. A signal handler may call this.
  [[nodiscard]] static std::string_view complaint_at(const void* address);

 private:
  Bytes pages_;
  Path path_;
  FileStamp stamp_;
  MappingEntry* entry_;
};

}  // namespace weft::platform
