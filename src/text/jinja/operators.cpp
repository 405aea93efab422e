#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "base/overflow.h"
#include "text/jinja/printing.h"

namespace weft::jinja {
namespace {

using Kind = Value::Kind;

bool both(Kind kind, const Value& a, const Value& b) { return a.is(kind) && b.is(kind); }
bool is_sequence(const Value& value) { return value.is(Kind::String) || value.is(Kind::List); }

/// Division rounds down, and a remainder has the sign of the divisor.
Value whole_arithmetic(std::string_view sign, std::int64_t a, std::int64_t b) {
  std::optional<std::int64_t> result;
  if (sign == "+") {
    result = exact_sum(a, b);
  } else if (sign == "-") {
    result = exact_difference(a, b);
  } else if (sign == "*") {
    result = exact_product(a, b);
  } else if (b == -1) {
    result = sign == "//" ? exact_product(a, b) : 0;
  } else {
    const bool was_rounded_up = a % b != 0 && (a < 0) != (b < 0);
    result = sign == "//" ? a / b - int{was_rounded_up} : a % b + (was_rounded_up ? b : 0);
  }
  if (!result) unsupported("an integer of more than 64 bits");
  return *result;
}

double real_arithmetic(std::string_view sign, double a, double b) {
  if (sign == "+") return a + b;
  if (sign == "-") return a - b;
  if (sign == "*") return a * b;
  if (sign == "/") return a / b;
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return sign == "%" ? remainder : std::round((a - remainder) / b);
}

Value arithmetic(std::string_view sign, const Value& a, const Value& b) {
  if ((sign == "/" || sign == "//" || sign == "%") && !b.is_true()) fault("divides by zero");
  if (sign != "/" && a.is_whole() && b.is_whole()) {
    return whole_arithmetic(sign, a.integer(), b.integer());
  }
  const double result = real_arithmetic(sign, a.real(), b.real());
  if (!std::isfinite(result)) unsupported("a number that is not finite");
  return result;
}

Value join(const Value& a, const Value& b, Budget& budget) {
  Text text = to_text(a, budget);
  text.append(to_text(b, budget));
  return text;
}

Value extend(List items, const List& more) {
  items.insert(items.end(), more.begin(), more.end());
  return items;
}

Value repeat(const Value& sequence, std::int64_t times) {
  // The first bound keeps the product from overflowing.
  const std::uint64_t count =
      sequence.is_true() ? std::clamp<std::int64_t>(times, 0, kLargest + 1) : 0;
  check_size(count * sequence.deep_size());
  if (sequence.is(Kind::String)) {
    Text text;
    Text doubled = count > 0 ? sequence.text() : Text();
    for (std::uint64_t left = count; left > 0; left /= 2) {
      if (left % 2 == 1) text.append(doubled);
      if (left > 1) doubled.append(doubled);
    }
    return text;
  }
  List items;
  for (std::uint64_t i = 0; i < count; ++i) {
    items.insert(items.end(), sequence.list().begin(), sequence.list().end());
  }
  return items;
}

Value combine(std::string_view sign, const Value& a, const Value& b) {
  if (a.is_number() && b.is_number()) return arithmetic(sign, a, b);
  if (sign == "+" && both(Kind::List, a, b)) return extend(a.list(), b.list());
  if (sign == "*" && is_sequence(a) && b.is_whole()) return repeat(a, b.integer());
  if (sign == "*" && is_sequence(b) && a.is_whole()) return repeat(b, a.integer());
  if (sign == "%" && a.is(Kind::String)) unsupported("formatting with '%'");
  fault("applies '", sign, "' to ", a.describe(), " and ", b.describe());
}

std::partial_ordering order(const Value& a, const Value& b) {
  if (a.is_whole() && b.is_whole()) return a.integer() <=> b.integer();
  if (a.is_number() && b.is_number()) return a.real() <=> b.real();
  if (both(Kind::String, a, b)) return a.text().bytes() <=> b.text().bytes();
  if (!both(Kind::List, a, b)) fault("compares ", a.describe(), " with ", b.describe());
  const auto [x, y] =
      std::mismatch(a.list().begin(), a.list().end(), b.list().begin(), b.list().end());
  if (x == a.list().end() || y == b.list().end()) return a.list().size() <=> b.list().size();
  return order(*x, *y);
}

bool compare(std::string_view sign, const Value& a, const Value& b) {
  if (sign == "==" || sign == "!=") return (a == b) == (sign == "==");
  const std::partial_ordering result = order(a, b);
  if (std::is_eq(result)) return sign.ends_with('=');
  return std::is_lt(result) == sign.starts_with('<');
}

bool contains(const Value& whole, const Value& part, Budget& budget) {
  if (whole.is(Kind::Dict)) return item(whole, part, budget).is_defined();
  if (whole.is(Kind::String)) {
    return jinja::find(whole.text().bytes(), part.text().bytes(), budget) != std::string_view::npos;
  }
  budget.spend(whole.deep_size());
  return whole.is_defined() && std::count(whole.list().begin(), whole.list().end(), part) > 0;
}

/// The places that a slice takes from a sequence of `size` items.
std::vector<std::size_t> places(std::int64_t size, const Value& start, const Value& stop,
                                const Value& step) {
  const std::int64_t stride =
      step.is(Kind::None) ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) fault("slices with a step of zero");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const auto resolve = [&](const Value& bound, bool is_low) {
    if (bound.is(Kind::None)) return is_low ? lowest : lowest + size;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? size : 0), lowest, lowest + size);
  };
  const std::int64_t end = resolve(stop, stride < 0);
  std::vector<std::size_t> result;
  for (std::int64_t i = resolve(start, stride > 0); stride > 0 ? i < end : i > end; i += stride) {
    result.push_back(i);
  }
  return result;
}

Value item_at(const Value& sequence, std::int64_t index, Budget& budget) {
  if (sequence.is(Kind::List)) {
    const List& items = sequence.list();
    const std::int64_t place = index < 0 ? index + std::ssize(items) : index;
    if (place >= 0 && place < std::ssize(items)) return items[place];
  } else if (index < static_cast<std::int64_t>(kLargest)) {
    Value character =
        slice(sequence, index, index == -1 ? Value(nullptr) : index + 1, nullptr, budget);
    if (character.is_true()) return character;
  }
  return Value::missing(concat("[", index, "]"));
}

}  // namespace

Value apply(std::string_view sign, const Value& left, const Value& right, Budget& budget) {
  if (sign.ends_with("in")) return contains(right, left, budget) == (sign == "in");
  if (sign.find_first_of("<=>") != std::string_view::npos) {
    budget.spend(std::min(left.deep_size(), right.deep_size()));
    return compare(sign, left, right);
  }
  if (sign == "~" || (sign == "+" && both(Kind::String, left, right))) {
    return join(left, right, budget);
  }
  Value result = combine(sign, left, right);
  budget.spend(result.shallow_size());
  return result;
}

Value item(const Value& object, const Value& key, Budget& budget) {
  if (!object.is_defined()) fault("looks into ", object.describe());
  if (is_sequence(object) && key.is_whole()) return item_at(object, key.integer(), budget);
  budget.spend(key.deep_size());
  if (const Value* found = object.is(Kind::Dict) ? object.dict().find(key) : nullptr) return *found;
  if (!key.is(Kind::String)) return {};
  const std::string& name = key.text().bytes();
  if (object.is(Kind::Namespace)) {
    const auto found = object.attributes().find(name);
    if (found != object.attributes().end()) return found->second;
  }
  return Value::missing(name);
}

Value slice(const Value& object, const Value& start, const Value& stop, const Value& step,
            Budget& budget) {
  if (!object.is(Kind::String)) {
    List items;
    for (const std::size_t i : places(std::ssize(object.list()), start, stop, step)) {
      items.push_back(object.list()[i]);
    }
    budget.spend(items.size() * sizeof(Value));
    return items;
  }
  budget.spend_on_reading(object.deep_size());
  const std::vector<std::size_t> offsets = character_offsets(object.text().bytes());
  const std::vector<std::size_t> taken = places(std::ssize(offsets) - 1, start, stop, step);
  if (step.is(Kind::None) && !taken.empty()) {
    return object.text().part(offsets[taken.front()], offsets[taken.back() + 1]);
  }
  budget.spend_on_rewriting(taken.size());
  Text text;
  for (const std::size_t i : taken) text.append(object.text().part(offsets[i], offsets[i + 1]));
  return text;
}

List items_of(const Value& value, Budget& budget) {
  List items = value.items();
  budget.spend(items.size() * sizeof(Value));
  return items;
}

}  // namespace weft::jinja
