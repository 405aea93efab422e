#include "server/logprobs.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/utf8.h"
#include "formats/json.h"

namespace weft::server {
namespace {

void push(std::string& items, const Json& item) {
  if (!items.empty()) items += ',';
  items += item.dump();
}

std::int64_t count_characters(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

/// A token that is only part of a character is spelled out, as "bytes:\xe2\x80".
std::string token_text(std::string_view bytes) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  if (utf8::is_valid(bytes)) return std::string(bytes);
  std::string text = "bytes:";
  for (const unsigned char byte : bytes) {
    text += concat("\\x", kHexDigits[byte / 16], kHexDigits[byte % 16]);
  }
  return text;
}

Json chat_token(const Prediction::Token& token, const Tokenizer& tokenizer) {
  const std::string_view bytes = tokenizer.token(token.id);
  return Json::object(
      {{"token", token_text(bytes)},
       {"logprob", token.logprob},
       {"bytes", Json::array(std::vector<std::uint8_t>(bytes.begin(), bytes.end()))}});
}

/// The actual token is always among them. Of two tokens with one text, the likelier stands.
Json alternatives_by_text(const Prediction& prediction, const Tokenizer& tokenizer) {
  Json by_text = Json::object();
  const auto add = [&](const Prediction::Token& token) {
    const std::string text = token_text(tokenizer.token(token.id));
    if (by_text.find(text) == nullptr) by_text.add(text, token.logprob);
  };
  std::ranges::for_each(prediction.alternatives, add);
  add(prediction.actual);
  return by_text;
}

}  // namespace

std::string chat_logprobs(std::span<const Prediction> predictions, const Tokenizer& tokenizer) {
  std::string content;
  for (const Prediction& prediction : predictions) {
    Json alternatives = Json::array();
    for (const auto& token : prediction.alternatives) {
      alternatives.push(chat_token(token, tokenizer));
    }
    push(content,
         chat_token(prediction.actual, tokenizer).set("top_logprobs", std::move(alternatives)));
  }
  return concat(R"({"refusal":null,"content":[)", content, "]}");
}

TokenLists::TokenLists(Tokenizer tokenizer, std::int64_t offset)
    : tokenizer_(std::move(tokenizer)), offset_(offset) {}

// Offsets count back from the end of `text`, which lacks the BOS token and any added space.
TokenLists TokenLists::of_prompt(const Tokenizer& tokenizer, std::string_view text,
                                 std::span<const std::int32_t> ids,
                                 std::span<const Prediction> predictions) {
  TokenLists lists(tokenizer, count_characters(text));
  for (const std::int32_t id : ids) lists.offset_ -= count_characters(tokenizer.token(id));
  lists.add(ids.front(), nullptr);
  for (const Prediction& prediction : predictions) lists.add(prediction);
  return lists;
}

std::string TokenLists::json() const {
  return concat(R"({"tokens":[)", tokens_, R"(],"token_logprobs":[)", logprobs_,
                R"(],"top_logprobs":[)", alternatives_, R"(],"text_offset":[)", offsets_, "]}");
}

void TokenLists::add(std::int32_t id, const Prediction* prediction) {
  const std::string_view bytes = tokenizer_.token(id);
  push(tokens_, token_text(bytes));
  push(logprobs_, prediction ? Json(prediction->actual.logprob) : Json());
  push(alternatives_, prediction ? alternatives_by_text(*prediction, tokenizer_) : Json());
  push(offsets_, std::max<std::int64_t>(offset_, 0));
  offset_ += count_characters(bytes);
}

}  // namespace weft::server
