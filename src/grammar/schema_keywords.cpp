#include "grammar/schema_keywords.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "grammar/expressions.h"

namespace weft::grammar {
namespace {

/// The keywords that demand something and that Weft lacks. Any other that it does not read only
/// describes a value, as the specification says of unknown ones.
constexpr auto kUnenforced = std::to_array<std::string_view>(
    {"not", "if", "contains", "uniqueItems", "multipleOf", "minProperties", "maxProperties",
     "patternProperties", "dependencies", "dependentRequired", "dependentSchemas",
     "unevaluatedProperties", "unevaluatedItems", "$dynamicRef", "$recursiveRef"});

constexpr std::array kCombinations{"allOf", "anyOf", "oneOf"};

bool demands_nothing(const Json& keyword) {
  return keyword.is_null() || (keyword.key() == "uniqueItems" && keyword == Json(false)) ||
         (keyword.key() == "minProperties" && keyword == Json(0));
}

unsigned types_named(const Json& names) {
  using namespace types;
  constexpr auto kNames =
      std::to_array<std::pair<std::string_view, unsigned>>({{"null", kNull},
                                                            {"boolean", kBoolean},
                                                            {"integer", kInteger},
                                                            {"number", kInteger | kFraction},
                                                            {"string", kString},
                                                            {"array", kArray},
                                                            {"object", kObject}});
  if (names.is_array()) {
    unsigned all = 0;
    for (const Json& name : names.items()) all |= types_named(name);
    return all;
  }
  for (const auto& [name, bits] : kNames) {
    if (name == names.as<std::string_view>()) return bits;
  }
  names.reject("null, boolean, integer, number, string, array or object");
}

std::int64_t count_in(const Json& value) {
  const auto count = value.as<double>();
  if (count < 0 || count != std::floor(count)) value.reject("a whole number of at least 0");
  return static_cast<std::int64_t>(std::min<double>(count, kUnbounded));
}

/// One part of a JSON Pointer in a URI's fragment.
std::string unescaped(std::string_view part) {
  std::string name;
  while (!part.empty()) {
    const auto byte = ascii::parse<std::uint8_t>(part.substr(1, 2), 16);
    std::size_t size = 1;
    if (part.starts_with("~0") || part.starts_with("~1")) {
      name += part[size++] == '0' ? '~' : '/';
    } else if (part[0] == '%' && byte && part.size() >= 3) {
      name += static_cast<char>(*byte);
      size = 3;
    } else {
      name += part[0];
    }
    part.remove_prefix(size);
  }
  return name;
}

bool has_value(const std::vector<const Json*>& values, const Json& value) {
  return std::ranges::any_of(values, [&](const Json* own) { return *own == value; });
}

bool list_different_values(const Conjunction& a, const Conjunction& b) {
  if ((a.types & b.types) == 0) return true;
  const auto own = a.listed_values();
  const auto other = b.listed_values();
  return own && other &&
         std::ranges::none_of(*own, [&](const Json* value) { return has_value(*other, *value); });
}

}  // namespace

const Json* member_of(const Json& object, std::string_view key) {
  const auto found = std::ranges::find(object.members(), key, &Json::key);
  return found == object.members().end() ? nullptr : &*found;
}

void refuse_nesting() {
  fail(ErrorKind::Unsupported, "The schema nests more than ", kDeepestNesting,
       " levels deep, or a \"$ref\" leads straight back to itself; flatten it.");
}

unsigned type_of(const Json& value) {
  switch (value.kind()) {
    case Json::Kind::Null: return types::kNull;
    case Json::Kind::Bool: return types::kBoolean;
    case Json::Kind::String: return types::kString;
    case Json::Kind::Array: return types::kArray;
    case Json::Kind::Object: return types::kObject;
    case Json::Kind::Number: break;
  }
  const auto number = value.as<double>();
  return number == std::floor(number) ? types::kInteger : types::kFraction;
}

std::vector<const Json*> Conjunction::all(std::string_view keyword) const {
  std::vector<const Json*> values;
  for (const Json* schema : schemas) {
    const Json* value = keyword == "const" ? member_of(*schema, keyword) : schema->find(keyword);
    if (value) values.push_back(value);
  }
  return values;
}

std::int64_t Conjunction::least(std::string_view keyword) const {
  std::int64_t count = 0;
  for (const Json* value : all(keyword)) count = std::max(count, count_in(*value));
  return count;
}

std::int64_t Conjunction::most(std::string_view keyword) const {
  std::int64_t count = kUnbounded;
  for (const Json* value : all(keyword)) count = std::min(count, count_in(*value));
  return count;
}

std::optional<std::vector<const Json*>> Conjunction::listed_values() const {
  std::optional<std::vector<const Json*>> values;
  const auto keep = [&](const std::vector<const Json*>& listed) {
    if (values) std::erase_if(*values, [&](const Json* own) { return !has_value(listed, *own); });
    if (!values) values = listed;
  };
  for (const Json* value : all("const")) keep({value});
  for (const Json* list : all("enum")) {
    std::vector<const Json*> listed;
    for (const Json& value : list->items()) listed.push_back(&value);
    keep(listed);
  }
  return values;
}

bool Conjunction::is_required(std::string_view property) const {
  return std::ranges::any_of(all("required"), [&](const Json* names) {
    return std::ranges::count(names->items(), property, &Json::as<std::string_view>) > 0;
  });
}

std::vector<const Json*> Conjunction::of_property(std::optional<std::string_view> name) const {
  std::vector<const Json*> found;
  for (const Json* schema : schemas) {
    const Json* properties = schema->find("properties");
    const Json* own = name && properties ? properties->find(*name) : nullptr;
    // Where "patternProperties" is skipped, any name might be one of those.
    if (!own && !schema->find("patternProperties")) own = schema->find("additionalProperties");
    if (own) found.push_back(own);
  }
  return found;
}

// Before 2020, "prefixItems" and "items" were called "items" and "additionalItems".
std::vector<const Json*> Conjunction::of_item(std::size_t index) const {
  std::vector<const Json*> found;
  for (const Json* schema : schemas) {
    const Json* first = schema->find("prefixItems");
    const Json* rest = schema->find("items");
    if (rest && rest->is_array()) first = std::exchange(rest, schema->find("additionalItems"));
    const Json* own = first && index < first->items().size() ? &first->items()[index] : rest;
    if (own) found.push_back(own);
  }
  return found;
}

Conjunction SchemaDocument::with(const std::vector<const Json*>& schemas, Conjunction conjunction) {
  for (const Json* schema : schemas) {
    check(*schema, 0);
    add(*schema, conjunction);
  }
  return conjunction;
}

void SchemaDocument::cannot_enforce(std::string_view keyword, std::string_view detail) const {
  if (!is_strict_) return;
  fail(ErrorKind::Unsupported, "Weft cannot enforce the schema's \"", keyword, '"', detail,
       "; leave it out.");
}

bool SchemaDocument::are_disjoint(const Json& choices) {
  if (choices.items().size() > kMostProperties) return false;
  std::vector<Conjunction> all;
  for (const Json& choice : choices.items()) all.push_back(with({&choice}));
  // Objects are told apart by a property that both require, with different values.
  const auto have_tags = [&](const Conjunction& a, const Conjunction& b) {
    if ((a.types & b.types) != types::kObject) return false;
    for (const Json* names : a.all("required")) {
      for (const auto name : names->as<std::vector<std::string_view>>()) {
        if (list_different_values(with(a.of_property(name)), with(b.of_property(name))))
          return true;
      }
    }
    return false;
  };
  for (auto a = all.begin(); a != all.end(); ++a) {
    for (auto b = all.begin(); b != a; ++b) {
      if (!list_different_values(*a, *b) && !have_tags(*a, *b)) return false;
    }
  }
  return true;
}

void SchemaDocument::add(const Json& schema, Conjunction& conjunction) const {
  if (schema == Json(false)) conjunction.types = 0;
  if (!schema.is_object() || std::ranges::count(conjunction.schemas, &schema) > 0) return;
  if (conjunction.schemas.size() >= kMostProperties) refuse_nesting();
  conjunction.schemas.push_back(&schema);
  if (const Json* names = schema.find("type")) conjunction.types &= types_named(*names);
  if (const Json* reference = schema.find("$ref")) add(target_of(*reference), conjunction);
  if (const Json* parts = schema.find("allOf")) {
    for (const Json& part : parts->items()) add(part, conjunction);
  }
  for (const char* keyword : {"anyOf", "oneOf"}) {
    if (const Json* choices = schema.find(keyword)) conjunction.open_choices.push_back(choices);
  }
}

/// Checks a schema, and those that speak of the same value.
void SchemaDocument::check(const Json& schema, int depth) {
  if (schema.kind() == Json::Kind::Bool || checked_.contains(&schema)) return;
  if (!schema.is_object()) schema.reject("a schema: an object, true or false");
  if (depth > kDeepestNesting) refuse_nesting();
  for (const Json& keyword : schema.members()) {
    const bool is_lacking = std::ranges::count(kUnenforced, keyword.key()) > 0;
    if (is_lacking && !demands_nothing(keyword)) cannot_enforce(keyword.key());
  }
  if (const Json* reference = schema.find("$ref")) check(target_of(*reference), depth + 1);
  for (const char* keyword : kCombinations) {
    const Json* parts = schema.find(keyword);
    if (!parts) continue;
    for (const Json& part : parts->items()) check(part, depth + 1);
  }
  checked_.insert(&schema);
}

const Json& SchemaDocument::target_of(const Json& reference) const {
  auto path = reference.as<std::string_view>();
  const Json* target = ascii::take_until(path, '/') == "#" ? &root_ : nullptr;
  while (target && !path.empty()) {
    const std::string name = unescaped(ascii::take_until(path, '/'));
    const auto index = ascii::parse<std::size_t>(name);
    if (target->is_array() && index && *index < target->items().size()) {
      target = &target->items()[*index];
    } else {
      target = target->is_object() ? target->find(name) : nullptr;
    }
  }
  if (!target) reference.reject("a path to a part of this schema, such as \"#/$defs/name\"");
  return *target;
}

}  // namespace weft::grammar
