#include "train/corpus.h"

#include <algorithm>
#include <optional>

#include "base/sha256.h"
#include "train/documents.h"

namespace weft::train {
namespace {

// Raise this when the same files and tokenizer would give other tokens.
constexpr int kCacheVersion = 3;

/// Encodes pieces side by side, a round at a time.
class Encoder {
 public:
  Encoder(const Tokenizer& tokenizer, CachedTokens& tokens, std::int64_t round_bytes,
          ThreadPool& pool)
      : tokenizer_(tokenizer), tokens_(tokens), round_bytes_(round_bytes), pool_(pool) {}

  void add(Piece piece) {
    constexpr std::int64_t kUpkeep = 128;  // Of a piece and its ids, which counts if they are tiny.
    waiting_bytes_ += std::ssize(piece.text) + kUpkeep;
    waiting_.push_back(std::move(piece));
    if (waiting_bytes_ >= round_bytes_) encode_waiting();
  }

  TokenStream finish() {
    encode_waiting();
    return tokens_.finish();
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
      const bool is_first = !std::exchange(has_begun_, true);
      if (separates && waiting_[i].starts_document && !is_first)
        tokens_.append(std::span(&*separator, 1));
      tokens_.append(encoded[i]);
    }
    waiting_.clear();
    waiting_bytes_ = 0;
  }

  const Tokenizer& tokenizer_;
  CachedTokens& tokens_;
  std::int64_t round_bytes_;
  ThreadPool& pool_;
  std::vector<Piece> waiting_;
  std::int64_t waiting_bytes_ = 0;
  bool has_begun_ = false;
};

}  // namespace

Corpus Corpus::open(const std::vector<std::string>& paths, const std::vector<Path>& excluded,
                    ThreadPool& pool, const Listener& listener, const Reading& reading) {
  if (paths.empty()) return {};
  DataFiles files = list_data(paths, excluded, listener, reading);
  // The same bytes are other documents as JSON Lines than as text. Checkpoints hold this hash.
  Sha256 hash;
  for (const DataFile& file : files) hash.add(concat(static_cast<int>(file.kind)));
  hash.add(hash_files(paths_of(files), pool, listener));
  return {std::move(files), hash.hex()};
}

bool Corpus::has_replies() const {
  return std::ranges::any_of(files, [](const DataFile& file) {
    return file.kind == FileKind::Records &&
           beginning_of(file.path, file.reading.encoding).record.value_or(Record::Kind::Text) !=
               Record::Kind::Text;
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
      read_records(file.path, file.reading.encoding, roles,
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
  const std::string tokenizer_hash = tokenizer.fingerprint();
  std::string source = tokenizer_hash;
  for (const DataFile& file : corpus.files) source += concat('\n', file.path);
  const Reading& reading = corpus.files.at(0).reading;
  CachedTokens tokens(cache, sha256(source),
                      sha256(concat(kCacheVersion, ' ', corpus.hash, ' ', tokenizer_hash,
                                    reading.encoding, reading.takes_all)),
                      listener);
  if (auto cached = tokens.open(tokenizer.size())) return *std::move(cached);
  Encoder encoder(tokenizer, tokens, cache.shard_tokens, pool);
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
