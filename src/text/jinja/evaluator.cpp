#include "text/jinja/evaluator.h"

#include <ctime>
#include <deque>
#include <utility>

#include "base/overflow.h"
#include "base/platform/system.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace weft::jinja {
namespace {

/// The variables of the template, of one pass through a loop, or of one call of a macro.
struct Scope {
  const Scope* parent = nullptr;
  Variables variables{};

  [[nodiscard]] Value find(std::string_view name, Budget& budget) const {
    if (const auto found = variables.find(name); found != variables.end()) return found->second;
    if (!parent) return Value::missing(name);
    budget.spend(name.size());
    return parent->find(name, budget);
  }
};

enum class Flow : std::uint8_t { Onward, Break, Continue };

Value range(const Arguments& arguments, Budget& budget) {
  constexpr std::array<std::string_view, 3> kParameters = {"start", "stop", "step"};
  const List given = arguments.bind("range", kParameters);
  const bool has_start = given[1].is_defined();
  const std::int64_t stop = given[has_start ? 1 : 0].integer();
  const std::int64_t step = given[2].is_defined() ? given[2].integer() : 1;
  if (step == 0) fault("makes a range with a step of zero");
  List numbers;
  for (std::int64_t i = has_start ? given[0].integer() : 0; step > 0 ? i < stop : i > stop;) {
    budget.spend();
    check_size(numbers.size() * sizeof(Value));
    numbers.emplace_back(i);
    i = exact_sum(i, step).value_or(stop);
  }
  return numbers;
}

Text local_time(const Text& format, std::time_t now) {
  const std::tm parts = platform::local_time(now);
  std::array<char, 256> buffer{};
  const std::size_t size =
      std::strftime(buffer.data(), buffer.size(), format.bytes().c_str(), &parts);
  return Text({buffer.data(), size}, format.size() > 0 ? format.origin(0) : Origin::Template);
}

Value loop_variable(const List& items, std::size_t index) {
  Dict loop;
  loop.set("index0", index);
  loop.set("index", index + 1);
  loop.set("revindex0", items.size() - index - 1);
  loop.set("revindex", items.size() - index);
  loop.set("first", index == 0);
  loop.set("last", index + 1 == items.size());
  loop.set("length", items.size());
  if (index > 0) loop.set("previtem", items[index - 1]);
  if (index + 1 < items.size()) loop.set("nextitem", items[index + 1]);
  return loop;
}

class Evaluator {
 public:
  Evaluator(Variables variables, std::time_t now, int& line)
      : top_{.variables = std::move(variables)}, now_(now), line_(line) {
    for (const char* name : {"dict", "namespace", "raise_exception", "range", "strftime_now"}) {
      top_.variables.try_emplace(name, Function{name});
    }
  }

  Text render(const Body& body) { return capture(body, top_); }

 private:
  Text capture(const Body& body, Scope& scope) {
    Text out;
    run(body, scope, out);
    return out;
  }

  Flow run(const Body& body, Scope& scope, Text& out) {
    const Nesting nesting(depth_);
    for (const Statement& statement : body) {
      line_ = statement.line;
      budget_.spend();
      if (const Flow flow = run(statement, scope, out); flow != Flow::Onward) return flow;
    }
    return Flow::Onward;
  }

  Flow run_within(const Body& body, const Scope& parent, Text& out) {
    Scope scope{&parent};
    return run(body, scope, out);
  }

  Flow run(const Statement& statement, Scope& scope, Text& out) {
    using Kind = Statement::Kind;
    switch (statement.kind) {
      case Kind::If: return run_if(statement, scope, out);
      case Kind::For: return run_for(statement, scope, out);
      case Kind::Break: return Flow::Break;
      case Kind::Continue: return Flow::Continue;
      case Kind::Scope: return run_within(statement.bodies[0], scope, out);
      case Kind::Print: out.append(to_text(value_of(statement, scope), budget_)); break;
      case Kind::Set: assign(statement.names, value_of(statement, scope), scope); break;
      case Kind::SetAttribute:
        budget_.spend(statement.names[0].size());
        set(scope.find(statement.names[0], budget_).attributes(), statement.names[1],
            value_of(statement, scope));
        break;
      case Kind::Macro:
        if (&scope != &top_) unsupported("a macro within a loop or a macro");
        set(scope.variables, statement.names[0], Function{statement.names[0], &statement});
        break;
    }
    return Flow::Onward;
  }

  Flow run_if(const Statement& statement, Scope& scope, Text& out) {
    const auto& conditions = statement.expressions;
    for (std::size_t i = 0; i < statement.bodies.size(); ++i) {
      if (i == conditions.size() || value_of(conditions[i], scope).is_true()) {
        return run(statement.bodies[i], scope, out);
      }
    }
    return Flow::Onward;
  }

  Flow run_for(const Statement& statement, const Scope& scope, Text& out) {
    List items;
    for (const Value& each : items_of(value_of(statement.expressions[0], scope), budget_)) {
      Scope trial{&scope};
      assign(statement.names, each, trial);
      if (value_of(statement.expressions[1], trial).is_true()) items.push_back(each);
    }
    if (items.empty() && statement.bodies.size() > 1) {
      return run_within(statement.bodies[1], scope, out);
    }
    for (std::size_t i = 0; i < items.size(); ++i) {
      Scope pass{&scope};
      assign(statement.names, items[i], pass);
      const Value loop = loop_variable(items, i);
      budget_.spend(loop.shallow_size());
      set(pass.variables, "loop", loop);
      if (run(statement.bodies[0], pass, out) == Flow::Break) break;
    }
    return Flow::Onward;
  }

  Value value_of(const Statement& statement, const Scope& scope) {
    if (statement.bodies.empty()) return value_of(statement.expressions[0], scope);
    Scope inner{&scope};
    Scope after{&scope, {{std::string(kOutputOfBody), capture(statement.bodies[0], inner)}}};
    return value_of(statement.expressions[0], after);
  }

  void set(Variables& variables, const std::string& name, Value value) {
    budget_.spend(name.size());
    variables.insert_or_assign(name, std::move(value));
  }

  void assign(const std::vector<std::string>& names, const Value& value, Scope& scope) {
    const List values = names.size() == 1 ? List{value} : items_of(value, budget_);
    if (values.size() != names.size()) {
      fault("unpacks ", values.size(), " values into ", names.size(), " names");
    }
    for (std::size_t i = 0; i < names.size(); ++i) set(scope.variables, names[i], values[i]);
  }

  Value value_of(const Expression& expression, const Scope& scope) {
    using Kind = Expression::Kind;
    const Nesting nesting(depth_);
    line_ = expression.line;
    budget_.spend(expression.name.size() + expression.keyword.size());
    const auto operand = [&](std::size_t i) { return value_of(expression.operands[i], scope); };
    // These leave some operands alone.
    switch (expression.kind) {
      case Kind::Constant: return expression.constant;
      case Kind::Variable: return scope.find(expression.name, budget_);
      case Kind::Condition: return operand(operand(0).is_true() ? 1 : 2);
      case Kind::And:
      case Kind::Or: {
        Value left = operand(0);
        return left.is_true() == (expression.kind == Kind::Or) ? left : operand(1);
      }
      default: break;
    }
    List operands;
    for (std::size_t i = 0; i < expression.operands.size(); ++i) operands.push_back(operand(i));
    line_ = expression.line;
    return combine(expression, std::move(operands));
  }

  Value combine(const Expression& expression, List operands) {
    using Kind = Expression::Kind;
    switch (expression.kind) {
      case Kind::List: return operands;
      case Kind::Dict: return dict_of(operands);
      case Kind::Item: return item(operands[0], operands[1], budget_);
      case Kind::Slice: return slice(operands[0], operands[1], operands[2], operands[3], budget_);
      case Kind::Not: return !operands[0].is_true();
      case Kind::Operator: return apply(expression.name, operands[0], operands[1], budget_);
      default: break;
    }
    Arguments arguments;
    for (std::size_t i = 1; i < operands.size(); ++i) {
      const std::string& keyword = expression.operands[i].keyword;
      if (keyword.empty()) {
        arguments.positional.push_back(operands[i]);
      } else {
        arguments.named.set(keyword, operands[i]);
      }
    }
    const Call call{expression.name, operands[0], arguments, budget_};
    if (expression.kind == Kind::Method) return call_method(call);
    if (expression.kind == Kind::Filter) return call_filter(call);
    if (expression.kind == Kind::Test) return call_test(call);
    const Function& function = operands[0].function();
    return function.macro ? call_macro(*function.macro, arguments)
                          : call_builtin(function.name, arguments);
  }

  Value dict_of(const List& keys_and_values) {
    Dict dict;
    for (std::size_t i = 0; i < keys_and_values.size(); i += 2) {
      budget_.spend(keys_and_values[i].deep_size());
      dict.set(keys_and_values[i], keys_and_values[i + 1]);
    }
    return dict;
  }

  Value call_macro(const Statement& macro, const Arguments& arguments) {
    const std::vector<std::string_view> parameters(macro.names.begin() + 1, macro.names.end());
    const List given = arguments.bind(macro.names[0], parameters);
    Scope scope{&top_};
    for (std::size_t i = 0; i < given.size(); ++i) {
      const bool was_given = i < arguments.positional.size() || arguments.named.find(parameters[i]);
      set(scope.variables, macro.names[i + 1],
          was_given ? given[i] : value_of(macro.expressions[i], scope));
    }
    return capture(macro.bodies[0], scope);
  }

  Value call_builtin(const std::string& name, const Arguments& arguments) {
    if (name == "range") return range(arguments, budget_);
    if (name == "dict" || name == "namespace") {
      if (!arguments.positional.empty()) unsupported("'", name, "' with an unnamed argument");
      return name == "dict" ? Value(arguments.named) : make_namespace(arguments.named);
    }
    const std::string_view parameter = name == "strftime_now" ? "format" : "message";
    const Text text = to_text(arguments.bind(name, {&parameter, 1})[0], budget_);
    if (name == "strftime_now") return local_time(text, now_);
    fail(ErrorKind::InvalidArgument, text.bytes());
  }

  Value make_namespace(const Dict& attributes) {
    Variables& variables = namespaces_.emplace_back();
    for (const auto& [key, value] : attributes.entries()) set(variables, key.text().bytes(), value);
    return &variables;
  }

  Scope top_;
  std::deque<Variables> namespaces_;
  Budget budget_;
  int depth_ = 0;
  std::time_t now_;
  int& line_;
};

}  // namespace

Text evaluate(const Body& body, Variables variables, std::time_t now, int& line) {
  return Evaluator(std::move(variables), now, line).render(body);
}

}  // namespace weft::jinja
