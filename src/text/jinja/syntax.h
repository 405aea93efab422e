#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "text/jinja/value.h"

namespace weft::jinja {

struct Expression {
  // Beside each kind stand its operands.
  enum class Kind : std::uint8_t {
    Constant,
    Variable,
    List,       ///< The items. A tuple is a list too.
    Dict,       ///< Keys and values in turn.
    Item,       ///< The object and the key, for both `a.b` and `a[b]`.
    Slice,      ///< The object, start, stop and step.
    Not,        ///< The operand.
    And,        ///< Left and right.
    Or,         ///< Left and right.
    Operator,   ///< Left and right.
    Condition,  ///< The condition, the value if it is true, and the value if not.
    Call,       ///< The function and the arguments.
    Method,     ///< The object and the arguments.
    Filter,     ///< The subject and the arguments.
    Test,       ///< The subject and the arguments.
  };

  Kind kind = Kind::Constant;
  int line = 0;
  int height = 0;
  std::string name{};     ///< Of the variable, operator, method, filter or test.
  std::string keyword{};  ///< The name under which this is passed as an argument, if any.
  Value constant{};
  std::vector<Expression> operands{};
};

/// In the expression of a statement that also has a body, the variable with that body's output.
inline constexpr std::string_view kOutputOfBody = "the block";

using Body = std::vector<Statement>;

struct Statement {
  // Beside each kind stand its names, expressions and bodies.
  enum class Kind : std::uint8_t {
    Print,  ///< No name; the value, which may filter the output of a body.
    If,     ///< No name; the conditions; a body for each, and perhaps one for `else`.
    For,    ///< The targets; the items and the condition; the body, and perhaps one for `else`.
    Break,
    Continue,
    Set,           ///< The targets; the rest as for `Print`.
    SetAttribute,  ///< The namespace and the attribute; likewise.
    Macro,         ///< Its own and the parameters'; the defaults; the body.
    Scope,         ///< Only a body.
  };

  Kind kind = Kind::Print;
  int line = 0;
  std::vector<std::string> names{};
  std::vector<Expression> expressions{};
  std::vector<Body> bodies{};
};

}  // namespace weft::jinja
