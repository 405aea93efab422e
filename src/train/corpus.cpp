#include "train/corpus.h"

#include <algorithm>
#include <optional>

#include "base/sha256.h"
#include "formats/json_file.h"
#include "train/documents.h"

namespace weft::train {
namespace {

// Raise this when the same files and tokenizer would give other tokens.
constexpr int kCacheVersion = 2;
// Written last, so its presence means that the shards are whole.
constexpr const char* kIndexFile = "index.json";

Path shard_path(const Path& folder, std::size_t index) { return folder / concat(index, ".bin"); }

std::optional<TokenStream> open_cached(const Path& folder, std::int64_t vocabulary,
                                       const Listener& listener) {
  if (!is_file(folder / kIndexFile)) return std::nullopt;
  try {
    const Json index = read_json_file(folder / kIndexFile);
    std::vector<TokenFile> shards;
    do {
      shards.emplace_back(shard_path(folder, shards.size())).check_ids(vocabulary);
    } while (shards.size() < index.get<std::size_t>("shards"));
    if (TokenStream tokens(shards); tokens.size() == index.get<std::int64_t>("tokens")) {
      return tokens;
    }
  } catch (const Error& error) {
    listener.notice("Ignoring the cached tokens: ", error.what());
  }
  return std::nullopt;
}

/// Encodes pieces side by side, a round at a time, and moves the tokens to disk as they pile up.
class Encoder {
 public:
  Encoder(const Tokenizer& tokenizer, Path folder, std::int64_t shard_tokens, ThreadPool& pool)
      : tokenizer_(tokenizer),
        folder_(std::move(folder)),
        shard_tokens_(shard_tokens),
        pool_(pool) {}

  void add(Piece piece) {
    constexpr std::int64_t kUpkeep = 128;  // Of a piece and its ids, which counts if they are tiny.
    waiting_bytes_ += std::ssize(piece.text) + kUpkeep;
    waiting_.push_back(std::move(piece));
    if (waiting_bytes_ >= shard_tokens_) encode_waiting();
  }

  TokenStream finish() {
    encode_waiting();
    if (shards_.empty()) return TokenStream(std::move(ids_));
    if (!ids_.empty()) write_shard();
    TokenStream tokens(shards_);
    write_file(folder_ / kIndexFile,
               Json::object({{"shards", shards_.size()}, {"tokens", tokens.size()}}).dump());
    return tokens;
  }

 private:
  [[nodiscard]] std::vector<std::int32_t> encode(const Piece& piece) const {
    try {
      return piece.starts_document
                 ? tokenizer_.encode_prompt(piece.text, SpecialTokens::Parse)
                 : tokenizer_.encode_continuation(piece.text, SpecialTokens::Parse);
    } catch (const Error& error) {
      fail(error.kind(), *piece.file, ": ", error.what());
    }
  }

  void encode_waiting() {
    std::vector<std::vector<std::int32_t>> encoded(waiting_.size());
    pool_.parallel_for(std::ssize(waiting_),
                       [&](std::int64_t i) { encoded[i] = encode(waiting_[i]); });
    const std::optional<std::int32_t> separator = tokenizer_.end_of_text();
    // A token that both ends and begins a text goes between two of them only once.
    const bool separates =
        separator && !(tokenizer_.adds_begin_of_text() && separator == tokenizer_.begin_of_text());
    for (std::size_t i = 0; i < waiting_.size(); ++i) {
      const bool is_first = ids_.empty() && shards_.empty();
      if (separates && waiting_[i].starts_document && !is_first) ids_.push_back(*separator);
      ids_.insert(ids_.end(), encoded[i].begin(), encoded[i].end());
      if (std::ssize(ids_) >= shard_tokens_) write_shard();
    }
    waiting_.clear();
    waiting_bytes_ = 0;
  }

  void write_shard() {
    create_folder(folder_);
    const Path path = shard_path(folder_, shards_.size());
    write_token_file(path, ids_);
    shards_.emplace_back(path);
    ids_.clear();
  }

  const Tokenizer& tokenizer_;
  Path folder_;
  std::int64_t shard_tokens_;
  ThreadPool& pool_;
  std::vector<Piece> waiting_;
  std::int64_t waiting_bytes_ = 0;
  std::vector<std::int32_t> ids_;
  std::vector<TokenFile> shards_;
};

}  // namespace

Corpus Corpus::open(const std::vector<std::string>& paths, const std::vector<Path>& excluded,
                    ThreadPool& pool, const Listener& listener) {
  if (paths.empty()) return {};
  DataFiles files = list_data(paths, excluded, listener);
  // The same bytes are other documents as JSON Lines than as text. Checkpoints hold this hash.
  Sha256 hash;
  for (const DataFile& file : files) hash.add(concat(static_cast<int>(file.kind)));
  hash.add(hash_files(paths_of(files), pool, listener));
  return {std::move(files), hash.hex()};
}

bool Corpus::has_replies() const {
  return std::ranges::any_of(files, [](const DataFile& file) {
    return file.kind == FileKind::Records &&
           kind_of_first_record(file.path).value_or(Record::Kind::Text) != Record::Kind::Text;
  });
}

bool Corpus::is_few_records() const {
  constexpr std::uint64_t kMostBytes = 256 << 20;
  std::uint64_t bytes = 0;
  for (const DataFile& file : files) {
    if (file.kind != FileKind::Records) return false;
    bytes += InputFile(file.path).size();
  }
  return bytes <= kMostBytes;
}

void Corpus::read_examples(const Roles& roles, const Listener& listener) {
  for (const DataFile& file : files) {
    if (file.kind == FileKind::Records) {
      read_records(file.path, roles, listener,
                   [&](Record record) { records.push_back(std::move(record)); });
      continue;
    }
    listener.notice(file.path, " is plain text among the examples, so all of it is learnt");
    Record& whole = records.emplace_back(Record{Record::Kind::Text, {&file.path}});
    read_documents({file}, listener, "Reading",
                   [&](const Piece& piece) { whole.text += piece.text; });
  }
}

TokenStream tokenise(const Corpus& corpus, const Tokenizer& tokenizer, const TokenCache& cache,
                     ThreadPool& pool, const Listener& listener) {
  const Path folder =
      cache.folder / sha256(concat(kCacheVersion, ' ', corpus.hash, ' ', tokenizer.fingerprint()));
  if (auto cached = open_cached(folder, tokenizer.size(), listener)) return *std::move(cached);
  Encoder encoder(tokenizer, folder, cache.shard_tokens, pool);
  read_documents(corpus.files, listener, "Tokenising",
                 [&](Piece piece) { encoder.add(std::move(piece)); });
  return encoder.finish();
}

TokenStream map_tokens(const DataFiles& files, std::int64_t vocabulary, const Listener& listener) {
  std::vector<TokenFile> mapped;
  for (const DataFile& file : files) {
    listener.progress("Checking the tokens", mapped.size(), files.size());
    mapped.emplace_back(file.path).check_ids(vocabulary);
  }
  return TokenStream(mapped);
}

}  // namespace weft::train
