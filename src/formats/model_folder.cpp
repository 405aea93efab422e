#include "formats/model_folder.h"

#include <algorithm>
#include <string>

#include "base/fail.h"

namespace weft {

namespace fs = std::filesystem;

std::vector<std::string> files_in(const Path& folder) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, absent)) {
    if (is_file(entry)) names.push_back(entry.path().lexically_relative(folder).generic_string());
  }
  return names;
}

void remove_entry(const Path& path) {
  std::error_code error;
  if (is_file(path)) try_to_remove_file(path);  // Even one that another process has mapped.
  fs::remove_all(path, error);
  if (error) fail(ErrorKind::Io, "Cannot remove ", path, ": ", error.message(), '.');
}

void duplicate_file(const Path& from, const Path& to) {
  std::error_code error;
  if (fs::equivalent(from, to, error)) return;
  const Path draft = to.parent_path() / concat('.', to.filename().string(), ".link.tmp");
  remove_entry(draft);
  fs::create_hard_link(from, draft, error);
  if (error) {
    write_file(to, text_of(MappedFile(from).bytes()));
  } else {
    rename_durably(draft, to);
  }
}

void replace_model(const Path& from, const Path& to) {
  for (const char* name : kWeightFiles) remove_entry(to / name);
  for (const char* name : kCompanionFiles) remove_entry(to / name);
  for (const std::string& name : files_in(from)) {
    const bool is_part = name.find('/') == std::string::npos || name.starts_with(kPoolingFolder);
    if (!is_part || name.starts_with('.') || std::ranges::count(kWeightFiles, name) > 0) continue;
    create_folder((to / name).parent_path());
    duplicate_file(from / name, to / name);
  }
  for (const char* name : kWeightFiles) {
    if (is_file(from / name)) duplicate_file(from / name, to / name);
  }
}

}  // namespace weft
