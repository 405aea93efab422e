#include "data/data_files.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/ascii.h"
#include "base/encoding.h"
#include "base/sha256.h"
#include "data/file_text.h"
#include "data/hub_data.h"
#include "data/rows.h"
#include "formats/run_layout.h"

namespace weft::data {
namespace {

namespace fs = std::filesystem;

/// It looks through a ".gz".
bool has_extension(const Path& path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, extension_of(path)) > 0;
}

bool is_table(const Path& path) { return has_extension(path, {".csv", ".tsv", ".parquet"}); }

/// Records may have any name, and a `.json` that is only met in a folder may be anything. So for
/// those the beginning decides.
FileKind kind_of(const Path& path, const Reading& reading, bool is_named) {
  const bool is_json = has_extension(path, {".json"});
  if (has_extension(path, {".bin"})) return FileKind::Tokens;
  if (has_extension(path, {".jsonl", ".ndjson"}) || (is_json && is_named)) return FileKind::Records;
  if (is_table(path) && !reading.takes_all) return FileKind::Records;
  if (!is_named && !is_json) return FileKind::Text;
  const Beginning beginning = beginning_of(path, reading.encoding, reading.columns);
  const bool is_list = is_json && beginning.is_list && !reading.takes_all;
  return beginning.is_record || is_list ? FileKind::Records : FileKind::Text;
}

/// As Git judges it, a file with a zero byte near its start is no text. One whose name says that it
/// is text is read all the same, so that it is converted or refused rather than passed over.
bool is_binary(const Path& path, const Reading& reading) {
  if (is_gzipped(path) || is_table(path))
    return reading.takes_all && !has_extension(path, {".csv", ".tsv"});
  if (has_extension(path, {".bin", ".txt", ".md", ".json", ".jsonl", ".ndjson"})) return false;
  const SharedBytes start = InputFile(path).part(0, 8192);
  return as_utf8(text_of(start.bytes())).value_or("").find('\0') != std::string_view::npos;
}

void refuse_other_formats(const Path& path) {
  const auto refuse = [&](std::string_view remedy) {
    fail(ErrorKind::InvalidFile, "Weft cannot read the data in ", path, "; ", remedy, '.');
  };
  if (has_extension(path, {".xlsx", ".xls", ".ods", ".numbers"})) refuse("save it as CSV");
  if (is_gzipped(path) && has_extension(path, {".bin", ".parquet"})) refuse("unpack it first");
  if (has_extension(path, {".arrow", ".feather", ".avro", ".orc", ".db", ".sqlite", ".h5", ".npy",
                           ".npz", ".pkl", ".tfrecord"})) {
    refuse("convert it to Parquet, CSV or JSON Lines");
  }
  if (has_extension(path, {".zst", ".zip", ".xz", ".bz2", ".7z", ".tar", ".tgz", ".rar"})) {
    refuse("it is not text, so unpack it first");
  }
  if (has_extension(path, {".pdf", ".doc", ".docx", ".odt", ".rtf", ".epub"})) {
    refuse("it is not text in any `encoding`, from line 1 on, so export its text first");
  }
}

/// Whether a file of this name only tells about the data set that it lies in.
bool is_description(const DataFile& file) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"readme", "license", "licence", "notice", "citation", "changelog", "dataset_info",
       "dataset_infos", "dataset_dict", "state", "metadata"});
  return file.kind == FileKind::Text &&
         std::ranges::count(kNames, ascii::lower(file.path.stem().string())) > 0;
}

/// A folder of records or token files is a data set, and so is one of nothing but JSON. Its
/// descriptions are then no data, and its other JSON is not source code but must hold records.
void settle_data_set(DataFiles& files) {
  const auto is_text = [](const DataFile& file) { return file.kind == FileKind::Text; };
  const auto is_json = [](const DataFile& file) { return has_extension(file.path, {".json"}); };
  DataFiles data = files;
  std::erase_if(data, is_description);
  const bool is_all_json = !data.empty() && std::ranges::all_of(data, is_json);
  if (std::ranges::all_of(data, is_text) && !is_all_json) return;
  for (DataFile& file : data) {
    if (is_json(file)) file.kind = FileKind::Records;
  }
  files = std::move(data);
}

/// Empty if there is no such file or folder.
Path real_path(const Path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

class Lister {
 public:
  Lister(const std::vector<Path>& excluded, Reading reading, Use use, const Listener& listener)
      : reading_(std::move(reading)), use_(use), listener_(listener) {
    for (const Path& path : excluded) excluded_.insert(real_path(path));
    excluded_.erase(Path());
  }

  [[nodiscard]] DataFiles list(const std::string& source) {
    if (is_file(source)) return use_ == Use::HeldOut ? DataFiles() : DataFiles{named_file(source)};
    const DataName name = DataName::parse(source);
    if (is_folder(name.source)) return list_folder_of(name);
    if (!is_hub_data(name.source)) {
      fail(ErrorKind::Io, "There is no file or folder ", source, "; check the path of the data.");
    }
    DataFiles files;
    for (const Path& path : fetch_hub_data(name, use_, listener_))
      files.push_back(named_file(path));
    return files;
  }

  std::vector<Path> skipped;

 private:
  [[nodiscard]] DataFile named_file(const Path& path) const {
    if (!reading_.takes_all) refuse_other_formats(path);
    return {path, kind_of(path, reading_, true), reading_};
  }

  [[nodiscard]] DataFiles list_folder_of(const DataName& name) {
    visited_.clear();
    DataFiles files;
    add_folder(name.source, files);
    if (!reading_.takes_all) settle_data_set(files);
    // Only records have splits. A folder of source code has tests too, and those are text to learn.
    std::vector<std::string> records;
    const auto name_of = [&](const DataFile& file) {
      return file.path.lexically_relative(name.source).generic_string();
    };
    for (const DataFile& file : files) {
      if (file.kind == FileKind::Records && !reading_.takes_all) records.push_back(name_of(file));
    }
    const std::vector<std::string> chosen = choose_split(records, name, use_, listener_);
    if (chosen == records) return use_ == Use::HeldOut ? DataFiles() : files;
    const std::set<std::string> kept(chosen.begin(), chosen.end());
    std::erase_if(files, [&](const DataFile& file) {
      if (file.kind != FileKind::Records) skipped.push_back(file.path);
      return !kept.contains(name_of(file));
    });
    return files;
  }

  void add_folder(const Path& folder, DataFiles& files) {
    if (!visited_.insert(real_path(folder)).second) return;  // Links can form a cycle.
    for (const Path& path : list_folder(folder)) {
      if (is_left_out(path)) continue;
      if (is_folder(path)) {
        add_folder(path, files);
        continue;
      }
      if (!reading_.takes_all) refuse_other_formats(path);
      if (is_file(path) && !is_binary(path, reading_)) {
        files.push_back({path, kind_of(path, reading_, false), reading_});
      } else {
        skipped.push_back(path);
      }
    }
  }

  [[nodiscard]] bool is_left_out(const Path& path) const {
    return is_hidden(path) || holds_run(path) ||
           (!excluded_.empty() && excluded_.contains(real_path(path)));
  }

  Reading reading_;
  Use use_;
  const Listener& listener_;
  std::set<Path> excluded_;
  std::set<Path> visited_;
};

void refuse_mixture(const DataFiles& files) {
  const auto holds_tokens = [](const DataFile& file) { return file.kind == FileKind::Tokens; };
  const auto tokens = std::ranges::find_if(files, holds_tokens);
  const auto text = std::ranges::find_if_not(files, holds_tokens);
  if (tokens == files.end() || text == files.end()) return;
  fail(ErrorKind::InvalidArgument, "The data mixes token files (", tokens->path, ") with text (",
       text->path, "); name files of one kind only.");
}

}  // namespace

DataFiles list_data(const std::vector<std::string>& paths, const std::vector<Path>& excluded,
                    const Listener& listener, const Reading& reading, Use use) {
  Lister lister(excluded, reading, use, listener);
  DataFiles files;
  for (const std::string& path : paths) {
    const DataFiles own = lister.list(path);
    require(!own.empty() || use == Use::HeldOut, "The folder ", path,
            " holds no text, records or token files; check the path of the data.");
    files.insert(files.end(), own.begin(), own.end());
  }
  if (const std::size_t count = lister.skipped.size(); count > 0 && use != Use::HeldOut) {
    listener.notice("Skipping ", lister.skipped[0],
                    count > 1 ? concat(" and ", count - 1, " more") : "",
                    ": not text, or not part of the data set");
  }
  refuse_mixture(files);
  return files;
}

bool holds_records(const Path& file, const std::string& encoding) {
  return kind_of(file, {encoding}, true) == FileKind::Records;
}

Format format_of(const DataFile& file) {
  if (file.reading.takes_all || !is_table(file.path)) return Format::Json;
  return has_extension(file.path, {".parquet"}) ? Format::Parquet : Format::Csv;
}

std::string hash_files(const std::vector<Path>& files, ThreadPool& pool, const Listener& listener) {
  constexpr std::int64_t kPieceBytes = 8 << 20;
  Sha256 total;
  for (const Path& path : files) {
    const InputFile file(path);
    total.add(concat(file.size(), ':'));
    for (std::uint64_t done = 0; done < file.size();) {
      const SharedBytes part = file.part(done, pool.threads() * kPieceBytes);
      const Bytes round = part.bytes();
      std::vector<std::string> digests((round.size() + kPieceBytes - 1) / kPieceBytes);
      pool.parallel_for(std::ssize(digests), [&](std::int64_t i) {
        const Bytes piece = round.subspan(i * kPieceBytes);
        digests[i] = sha256(piece.first(std::min<std::size_t>(piece.size(), kPieceBytes)));
      });
      for (const std::string& digest : digests) total.add(digest);
      done += round.size();
      file.evict(round);
      listener.progress(concat("Reading ", path.filename()), done, file.size());
    }
  }
  return total.hex();
}

std::vector<Path> paths_of(const DataFiles& files) {
  std::vector<Path> paths;
  paths.reserve(files.size());
  for (const DataFile& file : files) paths.push_back(file.path);
  return paths;
}

std::vector<Path> list_folder(const Path& folder) {
  std::error_code error;
  std::vector<Path> entries;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  if (error) fail(ErrorKind::Io, "Cannot list ", folder, ": ", error.message(), '.');
  std::ranges::sort(entries);
  return entries;
}

bool is_hidden(const Path& path) { return path.filename().string().starts_with('.'); }

bool is_same(const Path& a, const Path& b) {
  std::error_code error;
  return fs::equivalent(a, b, error);
}

}  // namespace weft::data
