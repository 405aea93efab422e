#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft::cli {

/// A JSON value to print. It keeps nlohmann_json's header, which is slow to compile, in one file.
class Json {
 public:
  // Implicit, so that a command's result reads like the JSON that it becomes.
  // NOLINTBEGIN(google-explicit-constructor)
  Json();  ///< null
  Json(bool value);
  Json(std::int64_t value);
  Json(std::uint64_t value);
  Json(double value);  ///< null unless it is finite.
  Json(std::string_view value);
  Json(const std::vector<Json>& values);

  Json(const char* value) : Json(std::string_view(value)) {}
  Json(const std::string& value) : Json(std::string_view(value)) {}
  template <std::integral T>
  Json(T value)
      : Json(std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>{value}) {}
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  template <class T>
  Json(const std::vector<T>& values) : Json(std::vector<Json>(values.begin(), values.end())) {}
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] static Json object(
      std::initializer_list<std::pair<std::string_view, Json>> members = {});
  /// Adds a member to an object. Members keep their order.
  void set(std::string_view key, const Json& value);

  /// One line. Bytes that are not UTF-8 become U+FFFD.
  [[nodiscard]] std::string text() const;

 private:
  struct Value;
  std::shared_ptr<Value> value_;
};

}  // namespace weft::cli
