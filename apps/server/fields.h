#pragma once

// Reading a request's JSON. Every fault is an `ApiError` that names its field.

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"

namespace weft::server {

inline constexpr int kDeepestNesting = 32;
/// A parsed value takes some hundred times the two bytes that can spell it.
inline constexpr std::int64_t kMostValues = 200'000;

[[nodiscard]] Json parse_body(std::string_view body);

/// A value, and the name by which the client knows it, such as "messages[2].role".
struct Field {
  const Json& json;
  std::string name;

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] std::int64_t integer(std::int64_t least, std::int64_t most) const;
  [[nodiscard]] float number(double least, double most) const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::vector<Field> items() const;
  [[nodiscard]] std::vector<Field> members() const;

  /// Says that it must be `expected`.
  [[noreturn]] void reject(std::string_view expected) const;
  /// Says that Weft cannot do what it asks for.
  [[noreturn]] void refuse() const;
};

/// The members of an object, of which it remembers those that were asked for. Null counts as
/// absent.
class Fields {
 public:
  explicit Fields(Field object);

  [[nodiscard]] std::optional<Field> find(std::string_view key);
  [[nodiscard]] Field at(std::string_view key);
  /// Whether it is there and true.
  [[nodiscard]] bool is_set(std::string_view key);
  /// Those of an array, which may be absent.
  [[nodiscard]] std::vector<Field> items(std::string_view key);
  /// Accepts a field that Weft lacks, if it asks for nothing.
  void allow_only(std::string_view key, std::initializer_list<Json> harmless);
  /// Refuses any member that was not asked for.
  void refuse_others() const;

 private:
  Field object_;
  std::set<std::string, std::less<>> asked_;
};

}  // namespace weft::server
