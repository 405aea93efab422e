#include "text/jinja/parser.h"

#include <algorithm>
#include <utility>

#include "text/jinja/bounds.h"
#include "text/jinja/expression_parser.h"

namespace weft::jinja {
namespace {

using Kind = Statement::Kind;

class Parser : ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  Body run() {
    Body body;
    while (peek().kind != Token::Kind::End) body.push_back(statement());
    return body;
  }

 private:
  /// Ends the tag at hand, and adds a body to `owner`. It stops at the name of one of the tags
  /// `ends`, the last of which closes `owner`.
  void add_body(Statement& owner, std::initializer_list<std::string_view> ends) {
    const Nesting nesting(depth);
    expect("%}");
    Body body;
    const auto is_next = [&](std::string_view name) { return sees("{%") && sees(name, 1); };
    while (std::none_of(ends.begin(), ends.end(), is_next)) {
      if (peek().kind == Token::Kind::End) {
        fault("comes to the end without the '", std::data(ends)[ends.size() - 1], "' for line ",
              owner.line);
      }
      body.push_back(statement());
    }
    take();
    owner.bodies.push_back(std::move(body));
  }

  void add_last_body(Statement& owner, std::string_view end) {
    add_body(owner, {end});
    take();
  }

  Statement statement() {
    Statement result{.line = peek().line};
    if (accept("{{")) {
      result.expressions.push_back(tuple());
      expect("}}");
    } else if (accept("{%")) {
      tag(result);
      expect("%}");
    } else {
      result.expressions.push_back(constant(Text(peek().text)));
      take();
    }
    return result;
  }

  void tag(Statement& result) {
    const std::string name = word();
    if (name == "if") return read_if(result);
    if (name == "for") return read_for(result);
    if (name == "set") return read_set(result);
    if (name == "macro") return read_macro(result);
    if (name == "filter") {
      result.expressions.push_back(output_of_body(true));
      return add_captured_body(result, "endfilter");
    }
    if (name == "generation") {
      // transformers' tag for marking the assistant's text, which prints its body as it is.
      result.kind = Kind::Scope;
      return add_last_body(result, "endgeneration");
    }
    if (name == "break" || name == "continue") {
      if (!in_loop_) fault("has '", name, "' outside a loop");
      result.kind = name == "break" ? Kind::Break : Kind::Continue;
      return;
    }
    if (name.starts_with("end") || name == "else" || name == "elif") {
      fault("has an '", name, "' that belongs to nothing");
    }
    unsupported("the tag '", name, "'");
  }

  void read_if(Statement& result) {
    result.kind = Kind::If;
    do {
      result.expressions.push_back(tuple());
      add_body(result, {"elif", "else", "endif"});
    } while (accept("elif"));
    if (take().text == "else") add_last_body(result, "endif");
  }

  void read_targets(Statement& result) {
    const bool has_brackets = accept("(");
    do {
      result.names.push_back(word());
    } while (accept(","));
    if (has_brackets) expect(")");
  }

  void read_for(Statement& result) {
    result.kind = Kind::For;
    read_targets(result);
    expect("in");
    result.expressions.push_back(disjunction());
    result.expressions.push_back(accept("if") ? expression() : constant(true));
    if (sees("recursive")) unsupported("a recursive loop");
    const bool was_in_loop = std::exchange(in_loop_, true);
    add_body(result, {"else", "endfor"});
    in_loop_ = was_in_loop;
    if (take().text == "else") add_last_body(result, "endfor");
  }

  void read_set(Statement& result) {
    read_targets(result);
    result.kind = result.names.size() == 1 && accept(".") ? Kind::SetAttribute : Kind::Set;
    if (result.kind == Kind::SetAttribute) result.names.push_back(word());
    if (accept("=")) return result.expressions.push_back(tuple());
    result.expressions.push_back(output_of_body(accept("|")));
    add_captured_body(result, "endset");
  }

  void read_macro(Statement& result) {
    result.kind = Kind::Macro;
    result.names.push_back(word());
    expect("(");
    list_until(")", [&] {
      result.names.push_back(word());
      result.expressions.push_back(accept("=") ? expression()
                                               : constant(Value::missing(result.names.back())));
    });
    add_captured_body(result, "endmacro");
  }

  /// A body whose output is a value, and which no `break` can leave.
  void add_captured_body(Statement& owner, std::string_view end) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    add_last_body(owner, end);
    in_loop_ = was_in_loop;
  }

  bool in_loop_ = false;
};

}  // namespace

Body parse(std::string_view source, int& line) { return Parser(lex(source, line), line).run(); }

}  // namespace weft::jinja
