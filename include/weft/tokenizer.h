#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// What `Tokenizer::encode` makes of text that spells a special token, such as "<|endoftext|>".
enum class SpecialTokens : std::uint8_t {
  AsText,  ///< It is ordinary text, so pasted input cannot steer a model.
  Parse,   ///< It is that token.
};

/// Turns text into token ids and back. It never changes; copies are cheap, and threads may share
/// one.
class Tokenizer {
 public:
  /// From a folder with `tokenizer.json` or with `vocab.json` and `merges.txt`, from one of those
  /// files, or from `owner/name` on the Hugging Face hub.
  [[nodiscard]] static Tokenizer load(const std::string& source);

  /// Whether a local folder has the files that `load` needs.
  [[nodiscard]] static bool is_in(const std::string& folder);

  /// From the contents of `tokenizer.json` and, if there is one, of `tokenizer_config.json`.
  [[nodiscard]] static Tokenizer from_json(std::string_view tokenizer,
                                           std::string_view config = {});

  /// GPT-2's kind, from the contents of `vocab.json` and `merges.txt`.
  [[nodiscard]] static Tokenizer from_merges(std::string_view vocabulary, std::string_view merges);

  /// One token for each distinct character of `text`, in the order of their code points, and then
  /// "<|endoftext|>" if asked for.
  [[nodiscard]] static Tokenizer characters(std::string_view text, bool end_of_text = false);

  /// Writes `tokenizer.json` and `tokenizer_config.json`, which transformers loads too.
  void save(const std::string& folder) const;

  /// Adds no token of its own. A byte-level tokenizer takes any bytes; a character tokenizer throws
  /// on a character that it does not know.
  [[nodiscard]] std::vector<std::int32_t> encode(
      std::string_view text, SpecialTokens special = SpecialTokens::AsText) const;

  /// The tokens' exact bytes, which need not be valid UTF-8.
  [[nodiscard]] std::string decode(std::span<const std::int32_t> ids) const;

  /// The bytes of one token. Throws if there is no such id.
  [[nodiscard]] std::string_view token(std::int32_t id) const;

  /// One more than the largest id. A model's embedding may have more rows.
  [[nodiscard]] std::int32_t size() const;

  [[nodiscard]] std::optional<std::int32_t> end_of_text() const;

  /// A SHA-256 of all that decides the ids, whichever files they came from.
  [[nodiscard]] std::string fingerprint() const;

 private:
  struct State;

  explicit Tokenizer(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

/// Decodes a token at a time into valid UTF-8, holding back a character until its last byte comes.
class TextStream {
 public:
  explicit TextStream(Tokenizer tokenizer);

  /// The text that this token completes, which may be none.
  [[nodiscard]] std::string push(std::int32_t id);

  /// U+FFFD if the last character was left incomplete, else nothing.
  [[nodiscard]] std::string finish();

 private:
  Tokenizer tokenizer_;
  std::string pending_;
};

}  // namespace weft
