#pragma once

#include <weft/detail/export.h>
#include <weft/detail/handle.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

namespace text {
struct Definition;
}  // namespace text

/// What `Tokenizer::encode` makes of text that spells a special token, such as "<|endoftext|>".
enum class SpecialTokens : std::uint8_t {
  AsText,  ///< It is ordinary text, so pasted input cannot steer a model.
  Parse,   ///< It is that token.
};

/// The bytes of a text from `begin` up to, but not including, `end`.
struct TextRange {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// A token with a role, under the name by which a chat template knows it.
struct NamedToken {
  std::string name;  ///< Such as "bos_token", "eos_token" or "pad_token".
  std::string text;  ///< How it is spelt, such as "<|endoftext|>".
};

/// Turns text into token ids and back. It never changes; copies are cheap, and threads may share
/// one.
class WEFT_API Tokenizer {
 public:
  /// From a folder with `tokenizer.json`, `tokenizer.model`, or `vocab.json` and `merges.txt`, from
  /// one of those files, from a GGUF file, or from `owner/name` on the Hugging Face hub.
  [[nodiscard]] static Tokenizer load(const std::string& source);

  /// Whether a local folder or GGUF file has what `load` needs.
  [[nodiscard]] static bool is_in(const std::string& source);

  /// From the contents of `tokenizer.json` and, if there is one, of `tokenizer_config.json`.
  [[nodiscard]] static Tokenizer from_json(std::string_view tokenizer,
                                           std::string_view config = {});

  /// GPT-2's kind, from the contents of `vocab.json` and `merges.txt`.
  [[nodiscard]] static Tokenizer from_merges(std::string_view vocabulary, std::string_view merges);

  /// One token for each distinct character of `text`, in the order of their code points, and then
  /// "<|endoftext|>" if asked for.
  [[nodiscard]] static Tokenizer characters(std::string_view text, bool end_of_text = false);

  /// A byte-level BPE of GPT-2's kind, learnt from `text`. It has `size` tokens, the last of them
  /// "<|endoftext|>", or fewer if the text has nothing more to merge.
  [[nodiscard]] static Tokenizer train_bpe(std::string_view text, std::int32_t size);

  /// These two are private to Weft: its readers and writers of other formats use them.
  explicit Tokenizer(text::Definition definition);
  [[nodiscard]] const text::Definition& definition() const;

  /// Writes `tokenizer.json` and `tokenizer_config.json`, which transformers loads too.
  void save(const std::string& folder) const;

  /// The ids of `text`, with no token added. Throws on a byte or character for which the tokenizer
  /// has neither a token nor a fallback.
  [[nodiscard]] std::vector<std::int32_t> encode(
      std::string_view text, SpecialTokens special = SpecialTokens::AsText) const;

  /// Parses a special token only where all of it lies within `trusted`, which is in order. If no
  /// other part of the text spells one, the ids are those of `SpecialTokens::Parse`.
  [[nodiscard]] std::vector<std::int32_t> encode(std::string_view text,
                                                 std::span<const TextRange> trusted) const;

  /// A whole input for a model: as `encode`, after the begin-of-text token if this tokenizer adds
  /// one and the text does not start with it already.
  [[nodiscard]] std::vector<std::int32_t> encode_prompt(
      std::string_view text, SpecialTokens special = SpecialTokens::AsText) const;

  /// As `encode` for the rest of a text that was cut between words: without the space that a
  /// SentencePiece tokenizer puts before a text.
  [[nodiscard]] std::vector<std::int32_t> encode_continuation(
      std::string_view text, SpecialTokens special = SpecialTokens::AsText) const;

  /// The same, with special tokens only within `trusted`.
  [[nodiscard]] std::vector<std::int32_t> encode_continuation(
      std::string_view text, std::span<const TextRange> trusted) const;

  /// The tokens' exact bytes, which need not be valid UTF-8, less the space that a SentencePiece
  /// tokenizer puts before a text. For tokens that continue a text, use `TextStream`.
  [[nodiscard]] std::string decode(std::span<const std::int32_t> ids) const;

  /// The bytes of one token. Throws if there is no such id.
  [[nodiscard]] std::string_view token(std::int32_t id) const;

  /// One more than the largest id. A model's embedding may have more rows.
  [[nodiscard]] std::int32_t size() const;

  /// The id of the BOS token, if there is one.
  [[nodiscard]] std::optional<std::int32_t> begin_of_text() const;
  /// The id of the EOS token, if there is one.
  [[nodiscard]] std::optional<std::int32_t> end_of_text() const;

  /// Whether the model expects `begin_of_text()` at the start of every input.
  [[nodiscard]] bool adds_begin_of_text() const;

  /// Every token that ends a reply: `end_of_text()`, and those that end a turn of a chat.
  [[nodiscard]] std::vector<std::int32_t> end_ids() const;

  /// The tokens with a role that this tokenizer has.
  [[nodiscard]] std::vector<NamedToken> named_tokens() const;

  /// The Jinja source of the chat template that came with the tokenizer; empty if none did.
  [[nodiscard]] const std::string& chat_template() const;

  /// A SHA-256, in hex, of all that decides the ids, whichever files they came from.
  [[nodiscard]] std::string fingerprint() const;

 private:
  struct WEFT_PRIVATE State;

  detail::Handle<const State> state_;
};

/// Decodes a token at a time into valid UTF-8, holding back a character until its last byte comes.
/// The tokens continue a text, so the first keeps its leading space.
class WEFT_API TextStream {
 public:
  /// Begins with nothing held back.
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
