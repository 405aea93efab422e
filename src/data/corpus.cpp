#include "data/corpus.h"

#include <algorithm>
#include <optional>

#include "base/sha256.h"
#include "data/documents.h"

namespace weft::data {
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
                    ThreadPool& pool, const Listener& listener, const Reading& reading, Use use) {
  DataFiles files = list_data(paths, excluded, listener, reading, use);
  if (files.empty()) return {};
  // The same bytes are other documents as JSON Lines than as text. Checkpoints hold this hash.
  Sha256 hash;
  for (const DataFile& file : files) hash.add(concat(static_cast<int>(file.kind)));
  hash.add(hash_files(paths_of(files), pool, listener));
  return {std::move(files), hash.hex()};
}

bool Corpus::has_replies() const {
  return std::ranges::any_of(files, [](const DataFile& file) {
    return file.kind == FileKind::Records && begins_with_reply(file);
  });
}

void Corpus::read_examples(const Roles& roles, const Listener& listener) {
  for (const DataFile& file : files) {
    if (file.kind == FileKind::Records) {
      read_records(file, roles, [&](Record record) { records.push_back(std::move(record)); });
      continue;
    }
    listener.notice(file.path, " is plain text among the examples, so all of it is learnt");
    Record& whole = records.emplace_back(Record{Record::Kind::Text, {&file.path}});
    read_documents({file}, listener, "Reading",
                   [&](const Piece& piece) { whole.text += piece.text; });
  }
}

bool Corpus::read_if_few_records(const Roles& roles) {
  constexpr std::uint64_t kMostBytes = 256 << 20;
  std::uint64_t file_bytes = 0;
  for (const DataFile& file : files) {
    if (file.kind != FileKind::Records) return false;
    file_bytes += InputFile(file.path).size();
  }
  if (file_bytes > kMostBytes) return false;
  // A packed file shows its size only as it is read.
  std::uint64_t text_bytes = 0;
  for (const DataFile& file : files) {
    read_records_while(file, roles, [&](Record record) {
      text_bytes += records.emplace_back(std::move(record)).text.size();
      return text_bytes <= kMostBytes;
    });
  }
  if (text_bytes > kMostBytes) records = std::vector<Record>();
  return text_bytes <= kMostBytes;
}

ExampleEncoder encoder_for(std::initializer_list<const Corpus*> corpora, Tokenizer tokenizer,
                           std::time_t now, std::int64_t context, const Listener& listener) {
  const auto hold = [&](Record::Kind kind) {
    return std::ranges::any_of(corpora, [&](const Corpus* corpus) { return corpus->holds(kind); });
  };
  const bool has_chats = hold(Record::Kind::Conversation);
  if (has_chats && tokenizer.chat_template().empty()) {
    listener.notice(
        R"(The model has no chat template, so it gets one of "User:" and "Assistant:")");
    tokenizer = with_plain_template(tokenizer);
  }
  std::optional<ChatTemplate> chat;
  if (!tokenizer.chat_template().empty() && (has_chats || hold(Record::Kind::Completion)))
    chat.emplace(tokenizer);
  return {tokenizer, chat, now, context};
}

TokenStream tokenise(const Corpus& corpus, const Tokenizer& tokenizer, const TokenCache& cache,
                     ThreadPool& pool, const Listener& listener) {
  const std::string tokenizer_hash = tokenizer.fingerprint();
  std::string source = tokenizer_hash;
  for (const DataFile& file : corpus.files) source += concat('\n', file.path);
  const Reading& reading = corpus.files.at(0).reading;
  CachedTokens tokens(
      cache, sha256(source),
      sha256(concat(kCacheVersion, ' ', corpus.hash, ' ', tokenizer_hash, reading.encoding,
                    reading.takes_all, reading.columns.description())),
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

}  // namespace weft::data
