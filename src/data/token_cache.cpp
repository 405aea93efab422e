#include "data/token_cache.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "data/data_files.h"
#include "formats/json_file.h"

namespace weft::data {
namespace {

namespace fs = std::filesystem;

// Written last, so its presence means that the shards are whole.
constexpr const char* kIndexFile = "index.json";

std::uint64_t bytes_in(const Path& folder) {
  std::uint64_t bytes = 0;
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, ignored)) {
    bytes += FileStamp::of(file).size;
  }
  return bytes;
}

}  // namespace

CachedTokens::CachedTokens(TokenCache cache, std::string source, const std::string& contents,
                           const Listener& listener)
    : cache_(std::move(cache)),
      source_(std::move(source)),
      folder_(cache_.folder / contents),
      listener_(listener),
      can_write_(!cache_.folder.empty()) {}

std::optional<TokenStream> CachedTokens::open(std::int64_t vocabulary) const {
  if (cache_.folder.empty() || !is_file(folder_ / kIndexFile)) return std::nullopt;
  try {
    const Json index = read_json_file(folder_ / kIndexFile);
    std::vector<TokenFile> shards;
    do {
      shards.emplace_back(shard_path(shards.size())).check_ids(vocabulary);
    } while (shards.size() < index.get<std::size_t>("shards"));
    if (TokenStream tokens(shards); tokens.size() == index.get<std::int64_t>("tokens")) {
      std::error_code read_only;
      fs::last_write_time(folder_ / kIndexFile, fs::file_time_type::clock::now(), read_only);
      return tokens;
    }
  } catch (const Error& error) {
    listener_.notice("Making the cached tokens again: ", error.what());
  }
  return std::nullopt;
}

void CachedTokens::append(std::span<const std::int32_t> ids) {
  ids_.insert(ids_.end(), ids.begin(), ids.end());
  if (!can_write_ || std::ssize(ids_) < cache_.shard_tokens) return;
  try {
    write_shard();
  } catch (const Error& error) {
    give_up(error);
  }
}

TokenStream CachedTokens::finish() {
  if (shards_.empty()) return TokenStream(std::move(ids_));
  try {
    if (!ids_.empty()) write_shard();
    TokenStream tokens(shards_);
    write_file(folder_ / source_, "");
    write_file(folder_ / kIndexFile,
               Json::object({{"shards", shards_.size()}, {"tokens", tokens.size()}}).dump());
    remove_others();
    return tokens;
  } catch (const Error& error) {
    give_up(error);
    return TokenStream(std::move(ids_));
  }
}

Path CachedTokens::shard_path(std::size_t index) const { return folder_ / concat(index, ".bin"); }

void CachedTokens::write_shard() {
  create_folder(folder_);
  const Path path = shard_path(shards_.size());
  write_token_file(path, ids_);
  shards_.emplace_back(path);
  ids_.clear();
}

void CachedTokens::give_up(const Error& error) {
  listener_.notice("Keeping the tokens in memory, since they cannot be cached: ", error.what());
  can_write_ = false;
  const TokenStream written(std::exchange(shards_, {}));
  const std::vector<std::int32_t> earlier = written.read(0, written.size());
  ids_.insert(ids_.begin(), earlier.begin(), earlier.end());
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

// A run that has mapped the removed shards keeps them until it ends.
void CachedTokens::remove_others() const {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, Path>> others;
  for (const Path& folder : list_folder(cache_.folder)) {
    // Each use dates the index anew. A text that is still being tokenised has none yet.
    const Path dated = is_file(folder / kIndexFile) ? folder / kIndexFile : folder;
    if (folder != folder_) others.emplace_back(fs::last_write_time(dated, ignored), folder);
  }
  std::ranges::sort(others, std::greater());
  std::size_t texts = 1;
  std::uint64_t bytes = bytes_in(folder_);
  for (const auto& [used, folder] : others) {
    const bool is_outdated = is_file(folder / source_);
    if (!is_outdated) {
      ++texts;
      bytes += bytes_in(folder);
    }
    if (is_outdated || texts > cache_.most_texts || bytes > cache_.most_bytes)
      fs::remove_all(folder, ignored);
  }
}

}  // namespace weft::data
