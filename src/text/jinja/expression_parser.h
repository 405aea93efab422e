#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace weft::jinja {

/// Steps through tokens and reads expressions, with Jinja's precedence. The parser of statements
/// builds on it.
class ExpressionParser {
 public:
  /// `line` follows the token at hand, for errors.
  ExpressionParser(std::vector<Token> tokens, int& line);

 protected:
  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const;
  /// Whether a token is this word or sign.
  [[nodiscard]] bool sees(std::string_view text, std::size_t ahead = 0) const;
  const Token& take();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string word();
  [[noreturn]] void unexpected(std::string_view expected) const;

  /// Calls `item` for each item between commas, and takes `closing`.
  template <class Action>
  void list_until(std::string_view closing, Action item) {
    while (!accept(closing)) {
      item();
      if (!sees(closing) && !accept(",")) expect(closing);
    }
  }

  [[nodiscard]] Expression constant(Value value) const;
  /// An expression, or a tuple without brackets.
  Expression tuple();
  Expression expression();
  /// An expression that stops before `if`.
  Expression disjunction();
  /// The output of the body that follows, through any filters: `trim | upper`.
  Expression output_of_body(bool has_filters);

  int depth = 0;

 private:
  template <class... Operands>
  [[nodiscard]] Expression node(Expression::Kind kind, std::string name,
                                Operands... operands) const;
  Expression chain(Expression::Kind kind, std::initializer_list<std::string_view> signs,
                   Expression (ExpressionParser::*operand)());
  Expression conjunction();
  Expression negation();
  std::string comparison_sign();
  Expression comparison();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression filtered();
  Expression test(Expression subject);
  Expression signed_term();
  Expression postfix();
  Expression subscript(Expression object);
  Expression with_arguments(Expression call);
  Expression primary();
  Expression word_term();
  Expression brackets();

  std::vector<Token> tokens_;
  std::size_t place_ = 0;
  int& line_;
};

}  // namespace weft::jinja
