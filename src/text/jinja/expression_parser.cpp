#include "text/jinja/expression_parser.h"

#include <algorithm>

#include "base/ascii.h"
#include "formats/json.h"
#include "text/jinja/bounds.h"

namespace weft::jinja {
namespace {

using Kind = Expression::Kind;

/// A chain such as `a + b + …` grows deep without any recursion here, so the tree is measured too.
void add_operand(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  check_depth(parent.height);
  parent.operands.push_back(std::move(operand));
}

Value number(const std::string& digits) {
  if (digits.find_first_of(".eE") == std::string::npos) {
    const auto whole = ascii::parse<std::int64_t>(digits);
    if (!whole) unsupported("an integer of more than 64 bits");
    return *whole;
  }
  try {
    return Json::parse(digits, "").as<double>();  // Unlike strtod, it heeds no locale.
  } catch (const Error&) {
    fault("has the malformed or too large number ", digits);
  }
}

}  // namespace

ExpressionParser::ExpressionParser(std::vector<Token> tokens, int& line)
    : tokens_(std::move(tokens)), line_(line) {
  line_ = peek().line;
}

const Token& ExpressionParser::peek(std::size_t ahead) const {
  return tokens_[std::min(place_ + ahead, tokens_.size() - 1)];
}

bool ExpressionParser::sees(std::string_view text, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::Word || token.kind == Token::Kind::Sign) && token.text == text;
}

const Token& ExpressionParser::take() {
  const Token& token = peek();
  ++place_;
  line_ = peek().line;
  return token;
}

bool ExpressionParser::accept(std::string_view text) {
  const bool is_there = sees(text);
  if (is_there) take();
  return is_there;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) unexpected(concat("'", text, "'"));
}

std::string ExpressionParser::word() {
  if (peek().kind != Token::Kind::Word) unexpected("a name");
  return take().text;
}

void ExpressionParser::unexpected(std::string_view expected) const {
  const bool is_string = peek().kind == Token::Kind::String;
  fault("has ", is_string ? "a string" : concat("'", peek().text, "'"), " in place of ", expected);
}

Expression ExpressionParser::constant(Value value) const {
  return {.line = line_, .constant = std::move(value)};
}

template <class... Operands>
Expression ExpressionParser::node(Kind kind, std::string name, Operands... operands) const {
  Expression result{.kind = kind, .line = line_, .name = std::move(name)};
  (add_operand(result, std::move(operands)), ...);
  return result;
}

Expression ExpressionParser::tuple() {
  Expression first = expression();
  if (!sees(",")) return first;
  Expression items = node(Kind::List, "", std::move(first));
  while (accept(",") && !sees(")") && !sees("%}") && !sees("}}")) add_operand(items, expression());
  return items;
}

Expression ExpressionParser::expression() {
  const Nesting nesting(depth);
  Expression result = disjunction();
  while (accept("if")) {
    Expression condition = disjunction();
    Expression otherwise = accept("else") ? expression() : constant({});
    result =
        node(Kind::Condition, "", std::move(condition), std::move(result), std::move(otherwise));
  }
  return result;
}

Expression ExpressionParser::chain(Kind kind, std::initializer_list<std::string_view> signs,
                                   Expression (ExpressionParser::*operand)()) {
  Expression result = (this->*operand)();
  while (std::any_of(signs.begin(), signs.end(), [&](auto sign) { return sees(sign); })) {
    result = node(kind, take().text, std::move(result));
    add_operand(result, (this->*operand)());
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  return chain(Kind::Or, {"or"}, &ExpressionParser::conjunction);
}

Expression ExpressionParser::conjunction() {
  return chain(Kind::And, {"and"}, &ExpressionParser::negation);
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Nesting nesting(depth);
  return node(Kind::Not, "", negation());
}

std::string ExpressionParser::comparison_sign() {
  for (const char* sign : {"==", "!=", "<", "<=", ">", ">=", "in"}) {
    if (accept(sign)) return sign;
  }
  if (!sees("not") || !sees("in", 1)) return "";
  take();
  take();
  return "not in";
}

Expression ExpressionParser::comparison() {
  Expression left = sum();
  const std::string sign = comparison_sign();
  if (sign.empty()) return left;
  Expression result = node(Kind::Operator, sign, std::move(left), sum());
  if (!comparison_sign().empty()) unsupported("a chain of comparisons");
  return result;
}

Expression ExpressionParser::sum() {
  return chain(Kind::Operator, {"+", "-"}, &ExpressionParser::concatenation);
}

Expression ExpressionParser::concatenation() {
  return chain(Kind::Operator, {"~"}, &ExpressionParser::product);
}

Expression ExpressionParser::product() {
  return chain(Kind::Operator, {"*", "/", "//", "%"}, &ExpressionParser::filtered);
}

Expression ExpressionParser::filtered() {
  Expression result = signed_term();
  while (true) {
    if (accept("|")) {
      result = with_arguments(node(Kind::Filter, word(), std::move(result)));
    } else if (accept("is")) {
      result = test(std::move(result));
    } else {
      if (sees("**")) unsupported("the operator '**'");
      return result;
    }
  }
}

Expression ExpressionParser::output_of_body(bool has_filters) {
  Expression result = node(Kind::Variable, std::string(kOutputOfBody));
  for (; has_filters; has_filters = accept("|")) {
    result = with_arguments(node(Kind::Filter, word(), std::move(result)));
  }
  return result;
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = accept("not");
  Expression result = node(Kind::Test, word(), std::move(subject));
  // One argument needs no brackets, as in `x is divisibleby 3`.
  const bool goes_on = sees("and") || sees("or") || sees("if") || sees("else");
  if (!goes_on && (peek().kind != Token::Kind::Sign || sees("[") || sees("{"))) {
    add_operand(result, postfix());
  } else {
    result = with_arguments(std::move(result));
  }
  return negated ? node(Kind::Not, "", std::move(result)) : std::move(result);
}

Expression ExpressionParser::signed_term() {
  if (!sees("-") && !sees("+")) return postfix();
  const Nesting nesting(depth);
  const int factor = take().text == "-" ? -1 : 1;
  // Less zero, so that only a number passes: a string could be multiplied.
  return node(Kind::Operator, "*", constant(factor),
              node(Kind::Operator, "-", signed_term(), constant(0)));
}

Expression ExpressionParser::postfix() {
  Expression result = primary();
  while (true) {
    if (sees("(")) {
      result = with_arguments(node(Kind::Call, "", std::move(result)));
    } else if (accept("[")) {
      result = subscript(std::move(result));
    } else if (!accept(".")) {
      return result;
    } else if (peek().kind == Token::Kind::Number) {
      result = node(Kind::Item, "", std::move(result), primary());
    } else if (sees("(", 1)) {
      result = with_arguments(node(Kind::Method, word(), std::move(result)));
    } else {
      result = node(Kind::Item, "", std::move(result), constant(Text(word())));
    }
  }
}

Expression ExpressionParser::subscript(Expression object) {
  const auto bound = [&] { return sees(":") || sees("]") ? constant(nullptr) : expression(); };
  Expression result = node(Kind::Item, "", std::move(object));
  add_operand(result, sees(":") ? constant(nullptr) : expression());
  if (accept(":")) {
    result.kind = Kind::Slice;
    add_operand(result, bound());
    add_operand(result, accept(":") ? bound() : constant(nullptr));
  }
  expect("]");
  return result;
}

Expression ExpressionParser::with_arguments(Expression call) {
  if (!accept("(")) return call;
  list_until(")", [&] {
    if (sees("*") || sees("**")) unsupported("arguments unpacked with '", peek().text, "'");
    std::string keyword = sees("=", 1) ? word() : "";
    if (!keyword.empty()) expect("=");
    add_operand(call, expression());
    call.operands.back().keyword = std::move(keyword);
  });
  return call;
}

Expression ExpressionParser::primary() {
  if (peek().kind == Token::Kind::Word) return word_term();
  if (peek().kind == Token::Kind::Number) return constant(number(take().text));
  if (peek().kind != Token::Kind::String) return brackets();
  Text text;
  while (peek().kind == Token::Kind::String) text.append(take().text);
  return constant(std::move(text));
}

Expression ExpressionParser::word_term() {
  if (accept("true") || accept("True")) return constant(true);
  if (accept("false") || accept("False")) return constant(false);
  if (accept("none") || accept("None")) return constant(nullptr);
  return node(Kind::Variable, word());
}

Expression ExpressionParser::brackets() {
  Expression result = node(Kind::List, "");
  if (accept("(")) {
    if (!sees(")")) result = tuple();
    expect(")");
  } else if (accept("[")) {
    list_until("]", [&] { add_operand(result, expression()); });
  } else if (accept("{")) {
    result.kind = Kind::Dict;
    list_until("}", [&] {
      add_operand(result, expression());
      expect(":");
      add_operand(result, expression());
    });
  } else {
    unexpected("a value");
  }
  return result;
}

}  // namespace weft::jinja
