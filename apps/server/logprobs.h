#pragma once

// The `logprobs` of a choice, in OpenAI's two shapes. They are built as JSON text, a token at a
// time, since as `Json` values they would take ten times the memory.

#include <weft/generate.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace weft::server {

/// For a chat: an object for each token.
[[nodiscard]] std::string chat_logprobs(std::span<const Prediction> predictions,
                                        const Tokenizer& tokenizer);

/// For a completion: four parallel lists.
class TokenLists {
 public:
  /// `offset` is that of the first token, in characters of the choice's text.
  explicit TokenLists(Tokenizer tokenizer, std::int64_t offset = 0);

  /// The lists of a prompt that is echoed as `text`. Its first token has no prediction.
  [[nodiscard]] static TokenLists of_prompt(const Tokenizer& tokenizer, std::string_view text,
                                            std::span<const std::int32_t> ids,
                                            std::span<const Prediction> predictions);

  void add(const Prediction& prediction) { add(prediction.actual.id, &prediction); }
  /// Where the next token would begin.
  [[nodiscard]] std::int64_t offset() const { return offset_; }
  [[nodiscard]] std::string json() const;

 private:
  void add(std::int32_t id, const Prediction* prediction);

  Tokenizer tokenizer_;
  std::int64_t offset_;
  // The items of each list, with commas between them.
  std::string tokens_;
  std::string logprobs_;
  std::string alternatives_;
  std::string offsets_;
};

}  // namespace weft::server
