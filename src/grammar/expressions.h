#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "grammar/limits.h"
#include "text/hash.h"

namespace weft::grammar {

/// A set of byte strings, as its number in an `Expressions`.
using Expr = char32_t;
using ByteSet = std::bitset<256>;

inline constexpr Expr kNothing = 0;   ///< No string at all.
inline constexpr Expr kEmpty = 1;     ///< The empty string.
inline constexpr Expr kAnything = 2;  ///< Every string.

inline constexpr std::int64_t kUnbounded = std::numeric_limits<std::int32_t>::max();

/// Regular expressions with intersection, complement and recursive rules, matched by derivatives
/// ("Derivatives of Regular Expressions", Brzozowski, 1964). The derivative of an expression by a
/// byte is the expression for all that may follow that byte. So an expression is also the whole
/// state of a parser: its tail holds the brackets that are still open, and its repeats count down.
///
/// Equal expressions get the same number, which lets a matcher remember its transitions. One that
/// matches no string is always `kNothing`, so a generation never walks into a dead end.
///
/// Any method throws `Unsupported` when the work or the memory exceeds those of limits.h.
class Expressions {
 public:
  Expressions();

  [[nodiscard]] Expr byte_range(int first, int last);
  [[nodiscard]] Expr one_of(std::string_view bytes);
  [[nodiscard]] Expr literal(std::string_view text);
  [[nodiscard]] Expr sequence(const std::vector<Expr>& parts);
  [[nodiscard]] Expr either(const std::vector<Expr>& choices);
  [[nodiscard]] Expr optional(Expr part) { return either({kEmpty, part}); }
  [[nodiscard]] Expr repeat(Expr part, std::int64_t least = 0, std::int64_t most = kUnbounded);
  /// At least one item, each at most once and in any order, with `separator` between them. No item
  /// may match the empty string.
  [[nodiscard]] Expr any_order(const std::vector<Expr>& required, std::vector<Expr> others,
                               Expr separator);

  // The operands of these three must have no rules.
  [[nodiscard]] Expr both(const std::vector<Expr>& parts) { return pruned(intersection(parts)); }
  [[nodiscard]] Expr other_than(Expr part) { return pruned(complement(part)); }
  [[nodiscard]] Expr without(std::string_view text);

  /// Stands for an expression that is yet to be defined, and may contain it. That expression must
  /// take a byte before it reaches the rule.
  [[nodiscard]] Expr declare_rule();
  void define_rule(Expr rule, Expr body);
  /// Once all rules are defined, finds those that could never end. Returns `start`, or `kNothing`.
  [[nodiscard]] Expr settle(Expr start);

  [[nodiscard]] bool matches_empty(Expr expr) const { return nodes_[expr].matches_empty; }
  /// What may follow `text` in a string of `expr`.
  [[nodiscard]] Expr after(Expr expr, std::string_view text);
  [[nodiscard]] bool matches(Expr expr, std::string_view text) {
    return matches_empty(after(expr, text));
  }

  /// Disjoint sets that cover all bytes. No expression tells two bytes of one set apart.
  [[nodiscard]] const std::vector<ByteSet>& byte_classes() const { return classes_; }

  void renew_steps() { steps_left_ = kMostSteps; }
  /// Counts work, or memory, that a caller spends on this grammar.
  void spend(std::int64_t steps, std::size_t bytes = 0);
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  enum class Kind : std::uint8_t {
    Constant,
    Bytes,     ///< An index of `sets_`.
    Sequence,  ///< A head, which is no sequence, and a tail.
    Repeat,    ///< A part, and its least and its most number.
    Either,    ///< Sorted choices.
    Both,      ///< Sorted parts.
    OtherThan,
    AnyOrder,  ///< The separator, the number of required items, those, and the others.
    Rule,      ///< Its body.
  };
  enum class Life : std::uint8_t { Unknown, Live, Dead };
  using Operands = std::u32string;

  struct Node {
    Kind kind = Kind::Constant;
    bool matches_empty = false;
    Life life = Life::Live;  ///< Whether any string matches.
    Operands operands{};
  };

  [[nodiscard]] Expr intern(Kind kind, Operands operands, bool matches_empty);
  [[nodiscard]] Expr byte_set(const ByteSet& set);
  [[nodiscard]] Expr join(Expr first, Expr second);
  [[nodiscard]] Operands flattened(Kind kind, const std::vector<Expr>& parts, Expr neutral);
  [[nodiscard]] Expr intersection(const std::vector<Expr>& parts);
  [[nodiscard]] Expr complement(Expr part);
  [[nodiscard]] bool is_dead(Expr expr) const { return nodes_[expr].life == Life::Dead; }
  [[nodiscard]] Expr pruned(Expr expr);
  [[nodiscard]] Expr derive(Expr expr, unsigned char byte);
  /// Its result may be an intersection or a complement that is yet to be `pruned`.
  [[nodiscard]] Expr derive_compound(Expr expr, unsigned char byte);
  [[nodiscard]] Expr derive_any_order(const Operands& operands, unsigned char byte);

  std::vector<Node> nodes_;
  std::unordered_map<std::string, Expr, text::KeyedHash> known_;
  std::vector<ByteSet> sets_;
  std::unordered_map<ByteSet, Expr> known_sets_;
  std::vector<ByteSet> classes_{ByteSet().set()};
  std::string first_bytes_{'\0'};                        ///< One of each class.
  std::unordered_map<std::uint64_t, Expr> derivatives_;  ///< By expression and byte.
  int depth_ = 0;
  std::int64_t steps_left_ = kMostSteps;
  std::size_t bytes_ = 0;
};

/// A finished grammar.
struct Language {
  Expressions expressions{};
  Expr start = kNothing;
  /// The special tokens that may be drawn where their text fits. No others ever are.
  std::vector<std::string> markers{};
};

}  // namespace weft::grammar
