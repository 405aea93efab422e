#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "formats/json.h"

// What the keywords of a JSON Schema say, apart from how values are written.

namespace weft::grammar {

/// JSON's types, as bits.
namespace types {
inline constexpr unsigned kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16,
                          kArray = 32, kObject = 64, kAll = 127;
}  // namespace types

[[nodiscard]] unsigned type_of(const Json& value);

/// Schemas that one value must all fit, with their "$ref" and "allOf" followed.
struct Conjunction {
  std::vector<const Json*> schemas;  ///< Objects.
  /// The lists of "anyOf" and "oneOf" from which no schema has been chosen yet.
  std::vector<const Json*> open_choices;
  unsigned types = types::kAll;

  auto operator<=>(const Conjunction&) const = default;

  /// The value of a keyword in each schema that has it.
  [[nodiscard]] std::vector<const Json*> all(std::string_view keyword) const;
  /// The largest of the counts such as "minLength", and the smallest of those such as "maxLength".
  [[nodiscard]] std::int64_t least(std::string_view keyword) const;
  [[nodiscard]] std::int64_t most(std::string_view keyword) const;
  /// The values that "enum" and "const" leave, if there is either.
  [[nodiscard]] std::optional<std::vector<const Json*>> listed_values() const;
  [[nodiscard]] bool is_required(std::string_view property) const;
  /// The schemas of a property or of an item. Without a name, those of properties that none names.
  [[nodiscard]] std::vector<const Json*> of_property(std::optional<std::string_view> name) const;
  [[nodiscard]] std::vector<const Json*> of_item(std::size_t index) const;
};

/// A whole schema, which resolves references and checks keywords.
class SchemaDocument {
 public:
  /// Unless it `is_strict`, it skips the keywords that cannot be enforced. `root` must outlive it.
  SchemaDocument(const Json& root, bool is_strict) : root_(root), is_strict_(is_strict) {}

  /// `conjunction`, and `schemas` too.
  [[nodiscard]] Conjunction with(const std::vector<const Json*>& schemas,
                                 Conjunction conjunction = {});

  /// Refuses a keyword by name, if the document is strict.
  void cannot_enforce(std::string_view keyword, std::string_view detail = "") const;

  /// Whether no value can fit two of these schemas, as far as types and listed values show.
  [[nodiscard]] bool are_disjoint(const Json& choices);

 private:
  void add(const Json& schema, Conjunction& conjunction) const;
  void check(const Json& schema, int depth);
  [[nodiscard]] const Json& target_of(const Json& reference) const;

  const Json& root_;
  bool is_strict_;
  std::set<const Json*> checked_;
};

/// A member, even if it is null.
[[nodiscard]] const Json* member_of(const Json& object, std::string_view key);

[[noreturn]] void refuse_nesting();

}  // namespace weft::grammar
