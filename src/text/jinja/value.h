#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/text.h"

namespace weft {
class Json;
}  // namespace weft

namespace weft::jinja {

class Value;
class Dict;
struct Statement;

using List = std::vector<Value>;
using Variables = std::map<std::string, Value, std::less<>>;

/// A macro, or without one the built-in function of that name.
struct Function {
  std::string name;
  const Statement* macro = nullptr;
};

/// A value as Python has it. It never changes, and copies share their contents. A namespace does
/// change, but it belongs to the evaluator, so values cannot keep each other alive in a cycle.
class Value {
 public:
  enum class Kind : std::uint8_t {
    Undefined,
    None,
    Bool,
    Integer,
    Real,
    String,
    List,
    Dict,
    Namespace,
    Function
  };

  Value() = default;
  // NOLINTBEGIN(google-explicit-constructor): each of these is a value.
  Value(std::nullptr_t) : kind_(Kind::None) {}
  template <std::integral T>
  Value(T number)
      : kind_(std::same_as<T, bool> ? Kind::Bool : Kind::Integer),
        integer_(static_cast<std::int64_t>(number)) {}
  Value(double number) : kind_(Kind::Real), real_(number) {}
  Value(Text text);
  Value(List items);
  Value(Dict entries);
  Value(Variables* attributes);
  Value(Function function);
  // NOLINTEND(google-explicit-constructor)

  /// An undefined value that errors call `name`.
  [[nodiscard]] static Value missing(std::string_view name);
  [[nodiscard]] static Value from_json(const Json& json, Origin origin);

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is(Kind kind) const { return kind_ == kind; }
  [[nodiscard]] bool is_defined() const { return !is(Kind::Undefined); }
  /// Python counts a bool as an integer.
  [[nodiscard]] bool is_whole() const { return is(Kind::Bool) || is(Kind::Integer); }
  [[nodiscard]] bool is_number() const { return is_whole() || is(Kind::Real); }
  [[nodiscard]] bool is_true() const;

  // Each of these throws unless the value is of its kind.
  [[nodiscard]] std::int64_t integer() const;
  [[nodiscard]] double real() const;
  [[nodiscard]] const Text& text() const;
  [[nodiscard]] const List& list() const;
  [[nodiscard]] const Dict& dict() const;
  [[nodiscard]] Variables& attributes() const;
  [[nodiscard]] const Function& function() const;

  /// What a loop goes through: a list's items, a dict's keys or a string's characters.
  [[nodiscard]] List items() const;

  /// About how many bytes a pass over the value reads: without the contents of its items, and with.
  [[nodiscard]] std::size_t shallow_size() const;
  [[nodiscard]] std::size_t deep_size() const { return deep_size_; }

  /// For errors: "a list", or "the undefined 'tools'".
  [[nodiscard]] std::string describe() const;

  [[nodiscard]] bool operator==(const Value& other) const;

 private:
  template <class T>
  [[nodiscard]] const T& contents(Kind kind, std::string_view expected) const;
  void count_in(const Value& item);

  Kind kind_ = Kind::Undefined;
  int depth_ = 0;
  std::size_t deep_size_ = 0;
  std::int64_t integer_ = 0;
  double real_ = 0;
  std::shared_ptr<const void> contents_;
};

/// Keeps the order of its keys, which are strings or integers.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  void set(const Value& key, Value value);
  void set(std::string_view key, Value value) { set(Text(key), std::move(value)); }
  /// Null if there is no such key.
  [[nodiscard]] const Value* find(std::string_view key) const;
  [[nodiscard]] const Value* find(const Value& key) const;
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
  std::map<std::string, std::size_t, std::less<>> places_of_strings_;
  std::map<std::int64_t, std::size_t> places_of_integers_;
};

}  // namespace weft::jinja
