#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "data/listener.h"
#include "data/token_stream.h"

namespace weft::data {

/// Where the tokens of large texts are kept from one run to the next, each text in a subfolder.
struct TokenCache {
  Path folder;  ///< If it is empty or cannot be written, the tokens stay in memory.
  /// At most about this many tokens are in memory at once. A text with fewer is not cached.
  std::int64_t shard_tokens = 1 << 22;
  // Beyond these, the texts that were used longest ago are removed. The newest always stays.
  std::size_t most_texts = 16;
  std::uint64_t most_bytes = std::uint64_t{8} << 30U;
};

/// The place of one text's tokens in the cache.
class CachedTokens {
 public:
  /// `source` is a hash of the files' names and the tokenizer, and `contents` one of all that
  /// decides the tokens. New contents replace the earlier ones of their source.
  CachedTokens(TokenCache cache, std::string source, const std::string& contents,
               const Listener& listener);

  /// Nothing if they are absent or damaged.
  [[nodiscard]] std::optional<TokenStream> open(std::int64_t vocabulary) const;

  void append(std::span<const std::int32_t> ids);
  /// All that was appended.
  [[nodiscard]] TokenStream finish();

 private:
  [[nodiscard]] Path shard_path(std::size_t index) const;
  void write_shard();
  /// Moves the shards back into memory.
  void give_up(const Error& error);
  void remove_others() const;

  TokenCache cache_;
  std::string source_;
  Path folder_;
  const Listener& listener_;
  bool can_write_;
  std::vector<TokenFile> shards_;
  std::vector<std::int32_t> ids_;  ///< Those after the shards.
};

}  // namespace weft::data
