#include "train/data_files.h"

#include <algorithm>
#include <set>

#include "base/ascii.h"
#include "base/sha256.h"
#include "train/records.h"
#include "train/run_layout.h"
#include "train/saved_text.h"

namespace weft::train {
namespace {

namespace fs = std::filesystem;

/// A `.json` that is only met in a folder may be anything, and records may have any name. So for
/// those the first record decides.
FileKind kind_of(const Path& path, bool is_named) {
  const std::string extension = ascii::lower(path.extension().string());
  if (extension == ".bin") return FileKind::Tokens;
  if (extension == ".jsonl" || extension == ".ndjson" || (extension == ".json" && is_named)) {
    return FileKind::Records;
  }
  if (!is_file(path) || (!is_named && extension != ".json")) return FileKind::Text;
  return kind_of_first_record(path) ? FileKind::Records : FileKind::Text;
}

/// As Git judges it: text has no zero byte near its start.
bool is_binary(const DataFile& file) {
  return file.kind != FileKind::Tokens &&
         SavedText(file.path, 8192).view().find('\0') != std::string_view::npos;
}

bool is_table(const DataFile& file) {
  const std::string extension = ascii::lower(file.path.extension().string());
  return file.kind == FileKind::Text && (extension == ".csv" || extension == ".tsv");
}

/// Empty if there is no such file or folder.
Path real_path(const Path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

class Lister {
 public:
  explicit Lister(const std::vector<Path>& excluded) {
    for (const Path& path : excluded) excluded_.insert(real_path(path));
    excluded_.erase(Path());
  }

  void add(const Path& path) {
    if (is_folder(path)) {
      visited_.clear();
      add_folder(path);
    } else if (!is_file(path)) {
      fail(ErrorKind::Io, "There is no file or folder ", path, "; check the path of the data.");
    } else if (DataFile file{path, kind_of(path, true)}; !is_binary(file)) {
      files.push_back(std::move(file));
    } else {
      fail(ErrorKind::InvalidFile, path,
           " is not text, or is UTF-16 without a byte order mark, as it has zero bytes; give UTF-8 "
           "text, JSON Lines (.jsonl) or token files (.bin), and unpack archives first.");
    }
  }

  DataFiles files;
  std::vector<Path> skipped;

 private:
  void add_folder(const Path& folder) {
    if (!visited_.insert(real_path(folder)).second) return;  // Links can form a cycle.
    for (const Path& path : list_folder(folder)) {
      if (is_left_out(path)) continue;
      if (is_folder(path)) {
        add_folder(path);
      } else if (DataFile file{path, kind_of(path, false)}; is_file(path) && !is_binary(file)) {
        files.push_back(std::move(file));
      } else {
        skipped.push_back(path);
      }
    }
  }

  [[nodiscard]] bool is_left_out(const Path& path) const {
    return is_hidden(path) || holds_run(path) ||
           (!excluded_.empty() && excluded_.contains(real_path(path)));
  }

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
                    const Listener& listener) {
  Lister lister(excluded);
  for (const std::string& path : paths) {
    const std::size_t before = lister.files.size();
    lister.add(path);
    require(
        lister.files.size() > before, "The folder ", path,
        " holds no text, JSON Lines or token files; check the path of the data",
        lister.skipped.empty() ? "." : ", and save UTF-16 that has no byte order mark as UTF-8.");
  }
  if (const std::size_t count = lister.skipped.size(); count > 0) {
    listener.notice("Skipping ", lister.skipped[0],
                    count > 1 ? concat(" and ", count - 1, " more") : "",
                    ": not text, or UTF-16 without a byte order mark");
  }
  if (const auto table = std::ranges::find_if(lister.files, is_table);
      table != lister.files.end()) {
    listener.notice(
        table->path,
        " is read as plain text; to train on its rows as examples, convert it to JSON Lines");
  }
  refuse_mixture(lister.files);
  return std::move(lister.files);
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

}  // namespace weft::train
