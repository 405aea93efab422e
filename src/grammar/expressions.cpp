#include "grammar/expressions.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/fail.h"

namespace weft::grammar {
namespace {

/// About what an entry of a hash table takes, with its allocation.
constexpr std::size_t kEntryBytes = 64;
/// Only choices that stay open within one another deepen a derivative. This many fit any stack.
constexpr int kDeepestDerivative = 4 * kDeepestNesting;

[[noreturn]] void refuse_as_intricate() {
  fail(ErrorKind::Unsupported,
       "The schema is too intricate to enforce; shorten its patterns and its lists of values, or "
       "make its alternatives begin differently.");
}

}  // namespace

Expressions::Expressions()
    : nodes_{{.life = Life::Dead}, {.matches_empty = true}, {.matches_empty = true}} {}

void Expressions::spend(std::int64_t steps, std::size_t bytes) {
  steps_left_ -= steps;
  bytes_ += bytes;
  if (steps_left_ < 0 || bytes_ > kMostBytes) refuse_as_intricate();
}

Expr Expressions::intern(Kind kind, Operands operands, bool matches_empty) {
  std::string key(reinterpret_cast<const char*>(operands.data()), operands.size() * sizeof(Expr));
  key += static_cast<char>(kind);
  spend(1 + (std::ssize(operands) / 8));
  if (const auto found = known_.find(key); found != known_.end()) {
    return is_dead(found->second) ? kNothing : found->second;
  }
  spend(0, sizeof(Node) + kEntryBytes + (2 * key.size()));
  const bool needs_search = (kind == Kind::Both || kind == Kind::OtherThan) && !matches_empty;
  nodes_.push_back(
      {kind, matches_empty, needs_search ? Life::Unknown : Life::Live, std::move(operands)});
  return known_[std::move(key)] = static_cast<Expr>(nodes_.size() - 1);
}

Expr Expressions::byte_set(const ByteSet& set) {
  if (set.none()) return kNothing;
  if (const auto found = known_sets_.find(set); found != known_sets_.end()) return found->second;
  spend(256, kEntryBytes);
  for (std::size_t i = 0, count = classes_.size(); i < count; ++i) {
    const ByteSet inside = classes_[i] & set;
    if (inside.none() || inside == classes_[i]) continue;
    classes_[i] &= ~set;
    classes_.push_back(inside);
    first_bytes_ += '\0';
    for (int byte = 0; byte < 256; ++byte) {
      if (classes_[i][byte]) first_bytes_[i] = static_cast<char>(byte);
      if (inside[byte]) first_bytes_.back() = static_cast<char>(byte);
    }
  }
  sets_.push_back(set);
  return known_sets_[set] = intern(Kind::Bytes, {static_cast<Expr>(sets_.size() - 1)}, false);
}

Expr Expressions::byte_range(int first, int last) {
  ByteSet set;
  for (int byte = first; byte <= last; ++byte) set.set(byte);
  return byte_set(set);
}

Expr Expressions::one_of(std::string_view bytes) {
  ByteSet set;
  for (const unsigned char byte : bytes) set.set(byte);
  return byte_set(set);
}

Expr Expressions::literal(std::string_view text) {
  Expr result = kEmpty;
  for (const char& byte : std::views::reverse(text)) result = join(one_of({&byte, 1}), result);
  return result;
}

Expr Expressions::join(Expr first, Expr second) {
  if (is_dead(first) || is_dead(second)) return kNothing;
  if (first == kEmpty || second == kEmpty) return first == kEmpty ? second : first;
  Operands heads;
  for (; nodes_[first].kind == Kind::Sequence; first = nodes_[first].operands[1]) {
    heads += nodes_[first].operands[0];
  }
  heads += first;
  for (const Expr head : std::views::reverse(heads)) {
    second = intern(Kind::Sequence, {head, second}, matches_empty(head) && matches_empty(second));
  }
  return second;
}

Expr Expressions::sequence(const std::vector<Expr>& parts) {
  Expr result = kEmpty;
  for (const Expr part : std::views::reverse(parts)) result = join(part, result);
  return result;
}

// Sorting the operands and dropping repeats is what keeps the number of derivatives finite.
Expressions::Operands Expressions::flattened(Kind kind, const std::vector<Expr>& parts,
                                             Expr neutral) {
  Operands all;
  for (const Expr given : parts) {
    const Expr part = is_dead(given) ? kNothing : given;
    if (nodes_[part].kind == kind) {
      all += nodes_[part].operands;
    } else if (part != neutral) {
      all += part;
    }
  }
  spend(std::ssize(all) / 4);
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

Expr Expressions::either(const std::vector<Expr>& choices) {
  Operands all = flattened(Kind::Either, choices, kNothing);
  if (all.size() <= 1) return all.empty() ? kNothing : all[0];
  if (all.find(kAnything) != Operands::npos) return kAnything;
  const bool takes_empty = std::ranges::any_of(all, [&](Expr own) { return matches_empty(own); });
  return intern(Kind::Either, std::move(all), takes_empty);
}

Expr Expressions::intersection(const std::vector<Expr>& parts) {
  Operands all = flattened(Kind::Both, parts, kAnything);
  if (all.size() <= 1) return all.empty() ? kAnything : all[0];
  const bool takes_empty = std::ranges::all_of(all, [&](Expr own) { return matches_empty(own); });
  if (all[0] <= kEmpty) return takes_empty ? kEmpty : kNothing;
  return intern(Kind::Both, std::move(all), takes_empty);
}

Expr Expressions::complement(Expr part) {
  if (part == kNothing || part == kAnything) return part == kNothing ? kAnything : kNothing;
  return intern(Kind::OtherThan, {part}, !matches_empty(part));
}

Expr Expressions::without(std::string_view text) {
  return other_than(sequence({kAnything, literal(text), kAnything}));
}

Expr Expressions::repeat(Expr part, std::int64_t least, std::int64_t most) {
  if (least > most) return kNothing;
  if (most == 0 || part == kEmpty) return kEmpty;
  if (is_dead(part)) return least == 0 ? kEmpty : kNothing;
  if (least == 1 && most == 1) return part;
  if (matches_empty(part)) least = 0;
  const auto count = [](std::int64_t n) { return static_cast<Expr>(std::min(n, kUnbounded)); };
  return intern(Kind::Repeat, {part, count(least), count(most)}, least == 0);
}

Expr Expressions::any_order(const std::vector<Expr>& required, std::vector<Expr> others,
                            Expr separator) {
  const auto dead = [&](Expr item) { return is_dead(item); };
  std::erase_if(others, dead);
  if (std::ranges::any_of(required, dead) || (required.empty() && others.empty())) return kNothing;
  Operands all{separator, static_cast<Expr>(required.size())};
  all.append(required.begin(), required.end()).append(others.begin(), others.end());
  return intern(Kind::AnyOrder, std::move(all), false);
}

Expr Expressions::declare_rule() {
  nodes_.push_back({.kind = Kind::Rule, .operands = {kNothing}});
  return static_cast<Expr>(nodes_.size() - 1);
}

void Expressions::define_rule(Expr rule, Expr body) { nodes_[rule].operands[0] = body; }

// Only a rule refers to a later expression, so a pass in order leaves only rules to catch up.
Expr Expressions::settle(Expr start) {
  std::vector<bool> can_end(nodes_.size());
  const auto ends = [&](Expr expr) -> bool { return can_end[expr]; };
  const auto follows_from_operands = [&](const Node& node) {
    const std::u32string_view operands = node.operands;
    switch (node.kind) {
      case Kind::Sequence:
      case Kind::Rule: return std::ranges::all_of(operands, ends);
      case Kind::Repeat: return node.matches_empty || ends(operands[0]);
      case Kind::Either: return std::ranges::any_of(operands, ends);
      case Kind::AnyOrder:
        return std::ranges::all_of(operands.substr(2, operands[1]), ends) &&
               std::ranges::any_of(operands.substr(2), ends);
      default: return node.life != Life::Dead;
    }
  };
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    spend(std::ssize(nodes_) / 16);
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (!can_end[i] && follows_from_operands(nodes_[i])) can_end[i] = has_changed = true;
    }
  }
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (!can_end[i]) nodes_[i].life = Life::Dead;
  }
  return is_dead(start) ? kNothing : start;
}

// The form of an intersection or a complement does not show whether any string matches it. So its
// derivatives are searched, breadth first, for one that is known to match something.
Expr Expressions::pruned(Expr expr) {
  if (nodes_[expr].life != Life::Unknown) return expr;
  std::vector<Expr> found{expr};
  std::unordered_map<Expr, Expr> parents{{expr, kNothing}};
  for (std::size_t i = 0; i < found.size(); ++i) {
    for (const unsigned char byte : first_bytes_) {
      const Expr next = derive_compound(found[i], byte);
      if (nodes_[next].life == Life::Live) {
        for (Expr own = found[i]; own != kNothing; own = parents[own])
          nodes_[own].life = Life::Live;
        return expr;
      }
      if (!is_dead(next) && parents.try_emplace(next, found[i]).second) found.push_back(next);
    }
  }
  for (const Expr own : found) nodes_[own].life = Life::Dead;
  return kNothing;
}

Expr Expressions::after(Expr expr, std::string_view text) {
  depth_ = 0;
  for (const unsigned char byte : text) expr = derive(expr, byte);
  return expr;
}

Expr Expressions::derive(Expr expr, unsigned char byte) {
  if (is_dead(expr) || expr == kEmpty) return kNothing;
  if (expr == kAnything) return kAnything;
  const Node& node = nodes_[expr];
  if (node.kind == Kind::Bytes) return sets_[node.operands[0]][byte] ? kEmpty : kNothing;
  if (node.kind == Kind::Sequence && !matches_empty(node.operands[0])) {
    const Expr tail = node.operands[1];
    return join(derive(node.operands[0], byte), tail);
  }

  const std::uint64_t key = (std::uint64_t{expr} << 8U) | byte;
  if (const auto found = derivatives_.find(key); found != derivatives_.end()) return found->second;
  if (++depth_ > kDeepestDerivative) refuse_as_intricate();
  const Expr result = pruned(derive_compound(expr, byte));
  --depth_;
  spend(1, kEntryBytes / 2);
  return derivatives_[key] = result;
}

Expr Expressions::derive_compound(Expr expr, unsigned char byte) {
  const Node node = nodes_[expr];  // A copy, since `nodes_` may grow.
  const Operands& operands = node.operands;
  spend(1 + (std::ssize(operands) / 4));
  std::vector<Expr> parts;
  switch (node.kind) {
    case Kind::Sequence:
      while (nodes_[expr].kind == Kind::Sequence && matches_empty(nodes_[expr].operands[0])) {
        const Expr head = nodes_[expr].operands[0];
        expr = nodes_[expr].operands[1];
        parts.push_back(join(derive(head, byte), expr));
      }
      parts.push_back(derive(expr, byte));
      return either(parts);
    case Kind::Repeat: {
      const Expr begun = derive(operands[0], byte);
      const std::int64_t least = operands[1];
      const std::int64_t most = operands[2];
      if (begun == kNothing) return kNothing;
      return join(begun, repeat(operands[0], std::max<std::int64_t>(least - 1, 0),
                                most == kUnbounded ? most : most - 1));
    }
    case Kind::Either:
    case Kind::Both:
      for (const Expr operand : operands) parts.push_back(derive(operand, byte));
      return node.kind == Kind::Either ? either(parts) : intersection(parts);
    case Kind::OtherThan: return complement(derive(operands[0], byte));
    case Kind::AnyOrder: return derive_any_order(operands, byte);
    default: return derive(operands[0], byte);
  }
}

Expr Expressions::derive_any_order(const Operands& operands, unsigned char byte) {
  const Expr separator = operands[0];
  const auto first_other = operands.begin() + 2 + operands[1];
  std::vector<Expr> choices;
  for (auto item = operands.begin() + 2; item != operands.end(); ++item) {
    const Expr begun = derive(*item, byte);
    if (begun == kNothing) continue;
    std::vector<Expr> required(operands.begin() + 2, first_other);
    std::vector<Expr> others(first_other, operands.end());
    std::erase(item < first_other ? required : others, *item);
    const Expr more = join(separator, any_order(required, others, separator));
    choices.push_back(join(begun, required.empty() ? optional(more) : more));
  }
  return either(choices);
}

}  // namespace weft::grammar
