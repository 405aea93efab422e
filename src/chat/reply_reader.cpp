#include <weft/chat.h>

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "chat/calls.h"
#include "chat/expectation.h"

namespace weft {
namespace {

using chat::Opening;
using Markers = std::vector<std::string_view>;

constexpr std::string_view kSpaces = " \t\r\n";

std::string_view without_leading_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kSpaces), text.size()));
}

/// Where the white space begins that ends at `end`.
std::size_t before_space(std::string_view text, std::size_t end) {
  return text.substr(0, end).find_last_not_of(kSpaces) + 1;
}

/// The first marker in a text, or where one may be beginning at its end.
struct Found {
  std::size_t begin = 0;      ///< The text's size if there is neither.
  std::string_view marker{};  ///< Set if it is whole.
};

Found find_marker(std::string_view text, const Markers& markers, bool is_last) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::string_view rest = text.substr(i);
    for (const std::string_view marker : markers) {
      if (rest.starts_with(marker)) return {i, marker};
    }
    const auto may_become = [&](std::string_view marker) { return marker.starts_with(rest); };
    if (!is_last && std::ranges::any_of(markers, may_become)) return {i};
  }
  return {text.size()};
}

Markers openings_of(const chat::Expectation& expected) {
  Markers openings;
  if (expected.tools.empty()) return openings;
  for (const auto& form : expected.format->forms) openings.push_back(ascii::trim(form.opening));
  return openings;
}

}  // namespace

ReplyReader::ReplyReader(chat::Expectation expectation)
    : expected_(std::make_shared<chat::Expectation>(std::move(expectation))),
      stage_(Stage::BeforeAnswer),
      drops_space_(expected_->has_added_space),
      trims_(expected_->opening != Opening::WithinAnswer &&
             (expected_->opening == Opening::WithinReasoning ||
              !expected_->reply.json_schema.empty())) {
  if (expected_->opening == Opening::Free) stage_ = Stage::Start;
  if (expected_->opening == Opening::WithinReasoning) stage_ = Stage::Reasoning;
  if (expected_->opening == Opening::WithinAnswer) stage_ = Stage::Answer;
}

Message ReplyReader::push(std::string_view text) {
  if (!text.empty() && std::exchange(drops_space_, false) && text[0] == ' ') text.remove_prefix(1);
  held_ += text;
  return read(false);
}

Message ReplyReader::finish() { return read(true); }

Message ReplyReader::read(bool is_last) {
  Message part{.role = message_.role};
  for (bool goes_on = true; goes_on;) {
    if (trims_) held_ = without_leading_space(held_);
    switch (stage_) {
      case Stage::Start: goes_on = read_start(is_last); break;
      case Stage::Reasoning: goes_on = read_reasoning(is_last, part); break;
      case Stage::BeforeAnswer: goes_on = read_before_answer(is_last); break;
      case Stage::Answer: goes_on = read_answer(is_last, part); break;
      case Stage::Calls: goes_on = false; break;
    }
  }
  if (is_last && stage_ == Stage::Calls) {
    std::string_view rest = held_;
    part.tool_calls = chat::take_calls(rest, *expected_->format, expected_->tools);
    if (!ascii::trim(rest).empty()) part.content += rest;
    message_.tool_calls = part.tool_calls;
    held_.clear();
    stage_ = Stage::Answer;
  }
  message_.reasoning += part.reasoning;
  message_.content += part.content;
  return part;
}

bool ReplyReader::read_start(bool is_last) {
  const std::string_view open = expected_->reasoning->open;
  const std::string_view text = without_leading_space(held_);
  if (text.starts_with(open)) {
    held_ = text.substr(open.size());
    trims_ = true;
    stage_ = Stage::Reasoning;
  } else if (is_last || !open.starts_with(text)) {
    stage_ = Stage::BeforeAnswer;
  }
  return stage_ != Stage::Start;
}

bool ReplyReader::read_reasoning(bool is_last, Message& part) {
  const auto [begin, marker] = find_marker(held_, {expected_->reasoning->close}, is_last);
  const std::size_t certain = before_space(held_, begin);
  part.reasoning += held_.substr(0, certain);
  trims_ = (trims_ && certain == 0) || !marker.empty();
  held_.erase(0, marker.empty() ? certain : begin + marker.size());
  if (!marker.empty()) stage_ = Stage::BeforeAnswer;
  return !marker.empty();
}

bool ReplyReader::read_before_answer(bool is_last) {
  const std::string_view answer = expected_->reasoning->answer;
  Markers markers = openings_of(*expected_);
  if (!answer.empty()) markers.push_back(answer);
  const std::string_view text = without_leading_space(held_);
  const auto [begin, marker] = find_marker(text, markers, is_last);
  if (!markers.empty() && begin == 0 && marker.empty() && !is_last) return false;

  const bool leads = begin == 0 && !marker.empty();
  stage_ = leads && marker != answer ? Stage::Calls : Stage::Answer;
  if (leads && marker == answer) held_ = text.substr(answer.size());
  return true;
}

bool ReplyReader::read_answer(bool is_last, Message& part) {
  const chat::Expectation& expected = *expected_;
  const Markers openings =
      expected.tools.empty() || expected.calls_lead() ? Markers() : openings_of(expected);
  Markers markers = expected.reply.json_schema.empty() ? expected.reasoning->ignored : Markers();
  markers.insert(markers.end(), openings.begin(), openings.end());

  // White space before a call belongs to the call, so it waits until other text follows.
  const auto [begin, marker] = find_marker(held_, markers, is_last);
  const bool is_call = std::ranges::count(openings, marker) > 0;
  const bool may_call = is_call || (marker.empty() && !openings.empty() && !is_last);
  const std::size_t certain = may_call ? before_space(held_, begin) : begin;
  part.content += held_.substr(0, certain);
  trims_ = trims_ && certain == 0;
  held_.erase(0, is_call ? certain : certain + marker.size());
  if (is_call) stage_ = Stage::Calls;
  return !marker.empty();
}

}  // namespace weft
