#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft {

/// A JSON value. Objects keep their order. A parsed value remembers its source and its key, so a
/// getter that meets the wrong thing throws an `InvalidFile` error that names both.
///
///     const Json config = Json::parse(read_text(path), path.string());
///     const int layers = config.get<int>("n_layer");
///     const float epsilon = config.get("layer_norm_epsilon", 1e-5F);
///     Json::object({{"step", 3}, {"ids", Json::array(ids)}}).dump();
class Json {
 public:
  enum class Kind : std::uint8_t { Null, Bool, Number, String, Array, Object };

  // NOLINTBEGIN(google-explicit-constructor): a number or a string is a JSON value.
  Json();
  Json(std::nullptr_t);
  Json(bool value);
  Json(double value);
  /// The double with the same shortest decimal form, so that 0.1F prints as 0.1.
  Json(float value);
  template <std::integral T>
  Json(T value) : Json(std::cmp_less(value, 0), static_cast<std::uint64_t>(value)) {}
  Json(std::string value);
  Json(std::string_view value);
  Json(const char* value);
  // NOLINTEND(google-explicit-constructor)

  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  [[nodiscard]] static Json object();
  [[nodiscard]] static Json object(
      std::initializer_list<std::pair<std::string_view, Json>> members);
  [[nodiscard]] static Json array(std::initializer_list<Json> values = {});
  template <class Range>
  [[nodiscard]] static Json array(const Range& values) {
    Json result = array();
    for (const auto& value : values) result.push(value);
    return result;
  }

  /// `source` names the text in errors. Nesting beyond 128 levels is refused.
  [[nodiscard]] static Json parse(std::string_view text, std::string source);

  /// On one line unless `indent` is given. Invalid UTF-8 is replaced, a number that is not finite
  /// becomes null, and every other number parses back exactly.
  [[nodiscard]] std::string dump(int indent = 0) const;

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is_null() const { return kind_ == Kind::Null; }
  [[nodiscard]] bool is_string() const { return kind_ == Kind::String; }
  [[nodiscard]] bool is_array() const { return kind_ == Kind::Array; }
  [[nodiscard]] bool is_object() const { return kind_ == Kind::Object; }

  /// This value as a bool, a number that `T` can hold, a string (or a view of it), or a vector of
  /// those.
  template <class T>
  [[nodiscard]] T as() const {
    if constexpr (std::same_as<T, bool>) {
      return boolean();
    } else if constexpr (std::signed_integral<T>) {
      return static_cast<T>(integer(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
    } else if constexpr (std::unsigned_integral<T>) {
      return static_cast<T>(natural(std::numeric_limits<T>::max()));
    } else if constexpr (std::floating_point<T>) {
      return static_cast<T>(real(std::numeric_limits<T>::max()));
    } else if constexpr (std::convertible_to<const std::string&, T>) {
      return text();
    } else {
      T values;
      for (const Json& item : items()) values.push_back(item.as<typename T::value_type>());
      return values;
    }
  }

  /// The values of an array.
  [[nodiscard]] const std::vector<Json>& items() const;
  /// The values of an object, each with its `key()`.
  [[nodiscard]] const std::vector<Json>& members() const;
  [[nodiscard]] const std::string& key() const { return key_; }

  /// A member of an object, or nullptr if it is absent or null. The search is linear.
  [[nodiscard]] const Json* find(std::string_view key) const;
  /// A member that must be there, though it may be null.
  [[nodiscard]] const Json& at(std::string_view key) const;

  template <class T>
  [[nodiscard]] T get(std::string_view key) const {
    return at(key).as<T>();
  }
  template <class T>
  [[nodiscard]] T get(std::string_view key, T fallback) const {
    const Json* member = find(key);
    return member ? member->as<T>() : std::move(fallback);
  }

  /// Adds or replaces a member of an object.
  Json& set(std::string_view key, Json value);
  /// Adds a member whose key is known to be new, in constant time.
  Json& add(std::string_view key, Json value);
  /// Adds to an array.
  Json& push(Json value);

  /// Throws the error that says where this value is, what it is, and that it must be `expected`.
  [[noreturn]] void reject(std::string_view expected) const;

  /// Numbers compare by value, and objects in any order.
  [[nodiscard]] bool operator==(const Json& other) const;

 private:
  class Parser;
  class Printer;
  enum class Form : std::uint8_t { Natural, Negative, Real };

  Json(bool negative, std::uint64_t bits);

  void expect(Kind kind, std::string_view expected) const;
  [[nodiscard]] const Json* lookup(std::string_view key) const;
  [[nodiscard]] bool boolean() const;
  [[nodiscard]] std::int64_t integer(std::int64_t lowest, std::int64_t highest) const;
  [[nodiscard]] std::uint64_t natural(std::uint64_t highest) const;
  [[nodiscard]] double real(double largest) const;
  [[nodiscard]] const std::string& text() const;

  Kind kind_ = Kind::Null;
  Form form_ = Form::Natural;
  std::uint64_t bits_ = 0;  ///< A bool, or a number in its `form_`.
  std::string text_;
  std::vector<Json> children_;
  std::string key_;
  std::shared_ptr<const std::string> source_;
};

}  // namespace weft
