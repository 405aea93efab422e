#include "server/fields.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "base/utf8.h"
#include "server/api_error.h"

namespace weft::server {
namespace {

/// Refuses, before any memory is spent on it, a text whose value would be too deep or too large.
void require_modest(std::string_view text) {
  int depth = 0;
  std::int64_t values = 0;
  bool is_in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      if (c == '\\') ++i;
      continue;
    }
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kDeepestNesting) {
      throw ApiError(400, concat("The body nests more than ", kDeepestNesting,
                                 " levels deep; send a flatter one."));
    }
    if ((c == '[' || c == '{' || c == ',') && ++values > kMostValues) {
      throw ApiError(413, concat("The body has more than ", kMostValues, " values; send fewer."));
    }
  }
}

/// Cut so that a long key cannot multiply the memory that its children's names take.
std::string member_name(const std::string& object, std::string_view key) {
  constexpr std::size_t kLongest = 64;
  return concat(object, object.empty() ? "" : ".", key.substr(0, kLongest));
}

}  // namespace

Json parse_body(std::string_view body) {
  require_modest(body);
  if (!utf8::is_valid(body)) throw ApiError(400, "The body is not UTF-8; send JSON in UTF-8.");
  try {
    Json json = Json::parse(body, "The body");
    if (json.is_object()) return json;
  } catch (const Error&) {
    throw ApiError(400, "The body is not valid JSON; check its quotes and brackets.");
  }
  throw ApiError(400, "The body must be a JSON object.");
}

bool Field::boolean() const {
  if (json.kind() != Json::Kind::Bool) reject("true or false");
  return json.as<bool>();
}

std::int64_t Field::integer(std::int64_t least, std::int64_t most) const {
  using Integer = std::numeric_limits<std::int64_t>;
  const auto expected = [&] {
    if (most < Integer::max()) return concat("a whole number from ", least, " to ", most);
    return concat("a whole number of 64 bits",
                  least > Integer::min() ? concat(", and at least ", least) : "");
  };
  try {
    const auto value = json.as<std::int64_t>();
    if (value >= least && value <= most) return value;
  } catch (const Error&) {
    reject(expected());
  }
  reject(expected());
}

float Field::number(double least, double most) const {
  const double value = json.kind() == Json::Kind::Number ? json.as<double>() : NAN;
  if (!(value >= least && value <= most)) reject(concat("a number from ", least, " to ", most));
  return static_cast<float>(value);
}

std::string Field::text() const {
  if (!json.is_string()) reject("a string");
  return json.as<std::string>();
}

std::vector<Field> Field::items() const {
  if (!json.is_array()) reject("an array");
  std::vector<Field> fields;
  for (const Json& item : json.items()) {
    fields.push_back({item, concat(name, '[', fields.size(), ']')});
  }
  return fields;
}

std::vector<Field> Field::members() const {
  if (!json.is_object()) reject("an object");
  std::vector<Field> fields;
  for (const Json& member : json.members()) {
    fields.push_back({member, member_name(name, member.key())});
  }
  return fields;
}

void Field::reject(std::string_view expected) const {
  throw ApiError(400, concat('`', name, "` must be ", expected, '.'), name, "invalid_value");
}

void Field::refuse() const {
  throw ApiError(400, concat("Weft does not support `", name, "` as it is given; leave it out."),
                 name, "unsupported_parameter");
}

Fields::Fields(Field object) : object_(std::move(object)) {
  if (!object_.json.is_object()) object_.reject("an object");
}

std::optional<Field> Fields::find(std::string_view key) {
  asked_.emplace(key);
  const Json* member = object_.json.find(key);
  if (member == nullptr) return std::nullopt;
  return Field{*member, member_name(object_.name, key)};
}

Field Fields::at(std::string_view key) {
  if (std::optional<Field> field = find(key)) return *field;
  const std::string name = member_name(object_.name, key);
  throw ApiError(400, concat("The request lacks `", name, "`."), name,
                 "missing_required_parameter");
}

bool Fields::is_set(std::string_view key) {
  const std::optional<Field> field = find(key);
  return field && field->boolean();
}

std::vector<Field> Fields::items(std::string_view key) {
  const std::optional<Field> field = find(key);
  return field ? field->items() : std::vector<Field>();
}

void Fields::allow_only(std::string_view key, std::initializer_list<Json> harmless) {
  const std::optional<Field> field = find(key);
  if (field && std::ranges::find(harmless, field->json) == harmless.end()) field->refuse();
}

void Fields::refuse_others() const {
  for (const Field& member : object_.members()) {
    if (!member.json.is_null() && !asked_.contains(member.json.key())) member.refuse();
  }
}

}  // namespace weft::server
