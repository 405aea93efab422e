#include "data/splits.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "base/ascii.h"
#include "base/file.h"

namespace weft::data {
namespace {

using Files = std::vector<std::string>;

enum class Split : std::uint8_t { Train, Validation, Test, Unnamed, Other };

/// "/data/train/00000/" of "data/Train-00000", so that whole words can be searched for.
std::string between_slashes(std::string_view text, bool (*is_of_word)(char)) {
  std::string words = concat('/', ascii::lower(text), '/');
  std::ranges::replace_if(words, [&](char c) { return !is_of_word(c); }, '/');
  return words;
}

std::optional<Split> split_named_in(std::string_view text) {
  const std::string words = between_slashes(text, [](char c) { return c >= 'a' && c <= 'z'; });
  const auto has = [&](std::initializer_list<const char*> names) {
    return std::ranges::any_of(names, [&](const char* name) {
      return words.find(concat('/', name, '/')) != std::string::npos;
    });
  };
  if (has({"train", "training"})) return Split::Train;
  if (has({"validation", "valid", "val", "dev"})) return Split::Validation;
  if (has({"test", "testing", "eval", "evaluation"})) return Split::Test;
  return std::nullopt;
}

/// "main/train" of the hub's "main/train-00000-of-00002.parquet", and nothing for other names.
std::optional<std::string> shard_group(const std::string& file) {
  constexpr std::size_t kDigits = 5;
  const std::size_t of = file.rfind("-of-");
  if (of == std::string::npos || of <= kDigits) return std::nullopt;
  if (!ascii::parse<unsigned>(std::string_view(file).substr(of - kDigits, kDigits)))
    return std::nullopt;
  return file.substr(0, of - kDigits - 1);
}

Split split_of(const Path& file) {
  if (const auto split = split_named_in(file.filename().string())) return *split;
  if (const auto split = split_named_in(file.parent_path().string())) return *split;
  return shard_group(file.generic_string()) ? Split::Other : Split::Unnamed;
}

void keep_part(Files& files, const DataName& name) {
  if (name.part.empty()) return;
  const auto is_of_word = [](char c) { return ascii::is_letter_or_digit(c); };
  const std::string part = between_slashes(name.part, is_of_word);
  const std::string example = files.empty() ? "" : concat(", such as ", files[0]);
  std::erase_if(files, [&](const std::string& file) {
    return between_slashes(file, is_of_word).find(part) == std::string::npos;
  });
  require(!files.empty(), name.source, " has no records under \"", name.part,
          "\"; give a word from the path of one of its files", example, '.');
}

void require_one_subset(const Files& files, const DataName& name) {
  constexpr std::size_t kMostListed = 20;
  std::set<std::string> groups;
  for (const std::string& file : files) {
    if (const auto group = shard_group(file); group && groups.size() < kMostListed)
      groups.insert(*group);
  }
  if (groups.size() < 2) return;
  std::string listed;
  for (const std::string& group : groups) listed += concat(listed.empty() ? "" : ", ", group);
  fail(ErrorKind::InvalidArgument, name.source, " has several subsets (", listed,
       "); choose one by a word of its name, as in ", name.source, ":WORD.");
}

}  // namespace

DataName DataName::parse(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos || is_folder(text)) return {text};
  const bool ends_drive = colon < Path(text).root_name().string().size();
  if (ends_drive || text.compare(colon, 3, "://") == 0) return {text};
  return {text.substr(0, colon), text.substr(colon + 1)};
}

Files choose_split(Files files, const DataName& name, Use use, const Listener& listener) {
  keep_part(files, name);
  std::map<Split, Files> splits;
  for (const std::string& file : files) {
    const Split split = split_of(file);
    splits[split == Split::Unnamed ? Split::Train : split].push_back(file);
  }
  if (splits.size() > 1 && !splits.contains(Split::Train) && splits.contains(Split::Other))
    splits[Split::Train] = std::move(splits.extract(Split::Other).mapped());

  Split wanted = use == Use::Testing ? Split::Test : Split::Validation;
  if (!splits.contains(wanted)) wanted = use == Use::Testing ? Split::Validation : Split::Test;
  if (use == Use::HeldOut && (!splits.contains(wanted) || !splits.contains(Split::Train)))
    return {};
  if (use == Use::Training || !splits.contains(wanted)) wanted = Split::Train;
  if (splits.size() > 1 && splits.contains(wanted)) {
    files = splits.at(wanted);
    const char* doing = use == Use::Testing ? "Testing" : "Validating";
    listener.notice(use == Use::Training ? "Training" : doing, " on the split of ", name.source,
                    " in ", files[0],
                    files.size() > 1 ? concat(" and ", files.size() - 1, " more") : "");
  }
  require_one_subset(files, name);
  return files;
}

}  // namespace weft::data
