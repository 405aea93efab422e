#include "grammar/matcher.h"

#include <algorithm>

namespace weft::grammar {
namespace {

/// A string with a `maxLength` has new states at each character, and never returns to the old ones.
constexpr std::size_t kBytesBetweenRestarts = kMostBytes / 4;

}  // namespace

Matcher::Matcher(Grammar grammar, const TokenTrie& trie, std::vector<std::int32_t> ends)
    : grammar_(std::move(grammar)),
      trie_(&trie),
      ends_(std::move(ends)),
      class_count_(grammar_.language().expressions.byte_classes().size()) {
  const std::vector<ByteSet>& classes = grammar_.language().expressions.byte_classes();
  for (std::size_t i = 0; i < classes.size(); ++i) {
    std::optional<unsigned char> plain;
    for (int byte = 0; byte < 256; ++byte) {
      if (!classes[i][byte]) continue;
      class_of_[byte] = static_cast<std::uint8_t>(i);
      if (TokenTrie::is_plain(byte)) plain = byte;
    }
    if (plain) plain_bytes_.push_back(*plain);
  }
  std::erase_if(ends_, [&](std::int32_t id) { return id < 0 || id >= trie.classes; });
  restart();
}

void Matcher::restart() {
  expressions_ = grammar_.language().expressions;
  expressions_.renew_steps();
  states_.clear();
  numbers_.clear();
  transitions_.clear();
  masks_.clear();
  std::ignore = state_of(kNothing);
  state_ = state_of(expressions_.after(grammar_.language().start, text_));
  bytes_at_restart_ = expressions_.bytes();
}

Matcher::State Matcher::state_of(Expr expr) {
  const auto [entry, is_new] = numbers_.try_emplace(expr, static_cast<State>(states_.size()));
  if (is_new) {
    expressions_.spend(0, class_count_ * sizeof(State));
    states_.push_back(expr);
    transitions_.resize(states_.size() * class_count_, kUnknown);
  }
  return entry->second;
}

Matcher::State Matcher::step(State state, unsigned char byte) {
  const std::size_t place = (state * class_count_) + class_of_[byte];
  if (transitions_[place] != kUnknown) [[likely]] {
    return transitions_[place];
  }
  const auto character = static_cast<char>(byte);
  const State next = state_of(expressions_.after(states_[state], {&character, 1}));
  return transitions_[place] = next;
}

Matcher::State Matcher::walk(State state, std::string_view bytes) {
  for (const unsigned char byte : bytes) state = step(state, byte);
  return state;
}

void Matcher::advance(std::string_view bytes) {
  expressions_.renew_steps();
  text_ += bytes;
  state_ = walk(state_, bytes);
  if (expressions_.bytes() > bytes_at_restart_ + kBytesBetweenRestarts) restart();
}

const TokenMask& Matcher::mask(std::string_view ahead) {
  expressions_.renew_steps();
  const State state = walk(state_, ahead);
  if (!masks_.contains(state)) masks_.emplace(state, compute_mask(state));
  return masks_.at(state);
}

std::optional<std::size_t> Matcher::plain_room(State state) {
  for (std::size_t length = 0; length < TokenTrie::kLongestPlain; ++length) {
    const State next = step(state, plain_bytes_[0]);
    const auto agrees = [&](unsigned char byte) { return step(state, byte) == next; };
    if (!std::ranges::all_of(plain_bytes_, agrees)) return std::nullopt;
    if (next == kDead) return length;
    state = next;
  }
  return TokenTrie::kLongestPlain;
}

void Matcher::allow_fitting(const TokenTrie::Nodes& nodes, State state, TokenMask& mask) {
  std::array<State, TokenTrie::kLongestToken + 1> before_depth{state};
  for (std::size_t i = 0; i < nodes.size();) {
    const TokenTrie::Node& node = nodes[i];
    const State next = step(before_depth[node.depth], node.byte);
    if (next == kDead) {
      i = node.end;
      continue;
    }
    if (node.token >= 0) set(mask, node.token);
    before_depth[node.depth + 1] = next;
    ++i;
  }
}

TokenMask Matcher::compute_mask(State state) {
  const std::optional<std::size_t> room = plain_room(state);
  TokenMask mask = trie_->plain_up_to[room.value_or(0)];
  expressions_.spend(0, mask.size() * sizeof(std::uint32_t));
  if (!room) allow_fitting(trie_->plain, state, mask);
  allow_fitting(trie_->others, state, mask);

  const std::vector<std::string>& markers = grammar_.language().markers;
  for (const auto& [text, id] : trie_->special_tokens) {
    const auto has_it = [&](const std::string& own) { return own.find(text) != std::string::npos; };
    if (std::ranges::any_of(markers, has_it) && walk(state, text) != kDead) set(mask, id);
  }
  for (const std::int32_t id : ends_) set(mask, id, expressions_.matches_empty(states_[state]));
  return mask;
}

}  // namespace weft::grammar
