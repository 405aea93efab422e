#include "grammar/numbers.h"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/ascii.h"

namespace weft::grammar {
namespace {

constexpr std::int64_t kMostWholeDigits = 20;
constexpr std::int64_t kMostFractionDigits = 24;

/// A bound as digits. Comparing digits with digits involves no rounding.
struct Decimal {
  bool is_negative = false;
  std::string whole;
  std::string fraction;
  bool is_exclusive = false;
};

// A reader rounds a number to the nearest double, so 0.10000000000000000001 is not above 0.1 to it.
// An exclusive bound on such numbers therefore becomes an inclusive one, at the next double.
Decimal decimal_of(const NumberBound& bound, bool are_whole) {
  std::string text = bound.value->dump();
  const bool is_inexact = text.find_first_of(".eE") != std::string::npos;
  const bool moves = bound.is_exclusive && !are_whole;
  if (is_inexact || moves) {
    auto value = bound.value->as<double>();
    constexpr double kLargest = std::numeric_limits<double>::max();
    if (moves) value = std::nextafter(value, bound.is_upper ? -kLargest : kLargest);
    std::array<char, 400> digits{};
    char* const first = digits.data();
    text.assign(first,
                std::to_chars(first, first + digits.size(), value, std::chars_format::fixed).ptr);
  }
  std::string_view rest = text;
  const bool is_negative = rest.starts_with('-');
  if (is_negative) rest.remove_prefix(1);
  const std::string whole(ascii::take_until(rest, '.'));
  return {is_negative, whole, std::string(rest), bound.is_exclusive && !moves};
}

/// Expressions for numbers without a sign. They assume that the text is such a number.
class Magnitudes {
 public:
  explicit Magnitudes(Expressions& out) : out_(out), digit_(out.byte_range('0', '9')) {}

  [[nodiscard]] Expr all(bool are_whole) const {
    const Expr whole = out_.either(
        {out_.literal("0"),
         out_.sequence({out_.byte_range('1', '9'), out_.repeat(digit_, 0, kMostWholeDigits - 1)})});
    if (are_whole) return whole;
    const Expr fraction = out_.sequence({point(), out_.repeat(digit_, 1, kMostFractionDigits)});
    return out_.sequence({whole, out_.optional(fraction)});
  }

  /// A number is greater if it has more whole digits, or else at the first digit that differs.
  [[nodiscard]] Expr above(const Decimal& bound, bool or_equal) const {
    const Expr zeros = out_.repeat(out_.literal("0"));
    Expr rest = or_equal ? kAnything : out_.sequence({zeros, out_.byte_range('1', '9'), kAnything});
    for (std::size_t i = bound.fraction.size(); i-- > 0;) {
      rest = from_digit(bound.fraction[i], kAnything, rest);
    }
    const bool may_end = or_equal && bound.fraction.empty();
    rest = out_.either({may_end ? kEmpty : kNothing, out_.sequence({point(), rest})});
    const std::int64_t size = std::ssize(bound.whole);
    for (std::int64_t i = size; i-- > 0;) {
      rest = from_digit(bound.whole[i], at_least_digits(size - 1 - i), rest);
    }
    return out_.either({at_least_digits(size + 1), rest});
  }

 private:
  [[nodiscard]] Expr point() const { return out_.literal("."); }

  [[nodiscard]] Expr at_least_digits(std::int64_t count) const {
    return out_.sequence({out_.repeat(digit_, count, count), kAnything});
  }

  [[nodiscard]] Expr from_digit(char digit, Expr after_greater, Expr after_same) const {
    return out_.either({out_.sequence({out_.byte_range(digit + 1, '9'), after_greater}),
                        out_.sequence({out_.byte_range(digit, digit), after_same})});
  }

  Expressions& out_;
  Expr digit_;
};

}  // namespace

Expr numbers_within(Expressions& out, const std::vector<NumberBound>& bounds, bool are_whole) {
  const Magnitudes magnitudes(out);
  const Expr minus = out.literal("-");
  const Expr all = magnitudes.all(are_whole);
  if (bounds.empty()) {
    // Two digits cannot overflow a double.
    const Expr digit = out.byte_range('0', '9');
    const Expr exponent =
        out.either({out.sequence({out.optional(out.literal("+")), out.repeat(digit, 1, 2)}),
                    out.sequence({minus, out.repeat(digit, 1, 3)})});
    const Expr scaled = out.optional(out.sequence({out.one_of("eE"), exponent}));
    return out.sequence({out.optional(minus), all, are_whole ? kEmpty : scaled});
  }

  // Each side of zero has its own conditions on the magnitude. Zero belongs to the positive one.
  std::vector<Expr> positive{all};
  std::vector<Expr> negative{all, magnitudes.above({.whole = "0"}, false)};
  for (const NumberBound& given : bounds) {
    Decimal bound = decimal_of(given, are_whole);
    if (bound.whole == "0" && bound.fraction.empty()) bound.is_negative = false;
    const bool faces_zero = given.is_upper != bound.is_negative;
    (bound.is_negative ? negative : positive)
        .push_back(faces_zero ? out.other_than(magnitudes.above(bound, bound.is_exclusive))
                              : magnitudes.above(bound, !bound.is_exclusive));
    if (!faces_zero) (bound.is_negative ? positive : negative).push_back(kNothing);
  }
  return out.either({out.both(positive), out.sequence({minus, out.both(negative)})});
}

}  // namespace weft::grammar
