#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/thread_pool.h"
#include "data/columns.h"
#include "data/listener.h"
#include "data/splits.h"

namespace weft::data {

/// The numbers enter the hash of a run's data.
enum class FileKind : std::uint8_t { Text = 0, Records = 1, Tokens = 2 };

/// How a run takes its files.
struct Reading {
  std::string encoding{};  ///< As for `to_utf8`.
  /// A run that 0.1.0 began took every file of text, whatever its name, and read invalid bytes as
  /// U+FFFD. It can only resume on that same text.
  bool takes_all = false;
  Columns columns{};
};

struct DataFile {
  Path path;
  FileKind kind;
  Reading reading{};
};

using DataFiles = std::vector<DataFile>;

enum class Format : std::uint8_t { Json, Csv, Parquet };
/// That of a file of records.
[[nodiscard]] Format format_of(const DataFile& file);

/// The files that `paths` name, in order. A folder gives its files sorted by name, at any depth,
/// without those that are hidden, binary, in a run's folder or under one of `excluded`, and
/// without the files that only describe a data set. Data in a format that Weft cannot read is
/// refused, and so are token files and text together. Of a data set with splits, in a folder or on
/// the hub, it gives those that suit the `use`.
[[nodiscard]] DataFiles list_data(const std::vector<std::string>& paths,
                                  const std::vector<Path>& excluded, const Listener& listener,
                                  const Reading& reading = {}, Use use = Use::Training);

/// Whether `list_data` would take this file for one of records.
[[nodiscard]] bool holds_records(const Path& file, const std::string& encoding);

/// A hash of the files' contents and order, and not of their names. It is the SHA-256 of the
/// SHA-256s of large pieces, which threads can compute side by side.
[[nodiscard]] std::string hash_files(const std::vector<Path>& files, ThreadPool& pool,
                                     const Listener& listener);

[[nodiscard]] std::vector<Path> paths_of(const DataFiles& files);

/// The entries of a folder, sorted.
[[nodiscard]] std::vector<Path> list_folder(const Path& folder);
[[nodiscard]] bool is_hidden(const Path& path);
/// Whether both exist and are one file or folder, by whatever names.
[[nodiscard]] bool is_same(const Path& a, const Path& b);

}  // namespace weft::data
