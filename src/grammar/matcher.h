#pragma once

#include <weft/grammar.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "grammar/expressions.h"
#include "grammar/token_trie.h"

namespace weft::grammar {

/// Follows one generation through a grammar, and tells which tokens may come next. It builds an
/// automaton as it goes, whose states are the derivatives that it has met. A mask costs one lookup
/// for each node of the trie that can be reached, and nothing where a state returns, as it does
/// for each token of a string.
///
/// A grammar that exceeds its limits throws `Unsupported`, and the matcher is then of no more use.
class Matcher {
 public:
  /// `ends` are the tokens that end the text. `trie` must outlive this.
  Matcher(Grammar grammar, const TokenTrie& trie, std::vector<std::int32_t> ends);

  void advance(std::string_view bytes);
  /// Whether the text is whole, and nothing can be added to it.
  [[nodiscard]] bool has_ended() const { return states_[state_] == kEmpty; }

  /// The tokens that may follow the text so far, with `ahead` added to it. There are none if
  /// `ahead` does not fit. The reference lasts until the next call.
  [[nodiscard]] const TokenMask& mask(std::string_view ahead = {});

 private:
  using State = std::int32_t;
  static constexpr State kDead = 0;
  static constexpr State kUnknown = -1;

  /// Forgets the automaton, and finds the present state again.
  void restart();
  [[nodiscard]] State state_of(Expr expr);
  [[nodiscard]] State step(State state, unsigned char byte);
  [[nodiscard]] State walk(State state, std::string_view bytes);
  /// How many plain bytes may follow, if it does not matter which they are.
  [[nodiscard]] std::optional<std::size_t> plain_room(State state);
  void allow_fitting(const TokenTrie::Nodes& nodes, State state, TokenMask& mask);
  [[nodiscard]] TokenMask compute_mask(State state);

  Grammar grammar_;
  const TokenTrie* trie_;
  std::vector<std::int32_t> ends_;
  std::array<std::uint8_t, 256> class_of_{};
  std::size_t class_count_;
  std::vector<unsigned char> plain_bytes_;  ///< One of each class that has any.

  std::string text_;
  Expressions expressions_;
  std::size_t bytes_at_restart_ = 0;
  std::vector<Expr> states_;
  std::unordered_map<Expr, State> numbers_;
  std::vector<State> transitions_;  ///< For each state, one for each class of bytes.
  std::unordered_map<State, TokenMask> masks_;
  State state_ = kDead;
};

}  // namespace weft::grammar
