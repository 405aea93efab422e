#include "formats/json.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "base/utf8.h"

// The value and its getters. json_text.cpp parses and prints.

namespace weft {
namespace {

/// Short enough for a message.
std::string summary(const Json& value) {
  constexpr std::size_t kLongest = 40;
  std::string text = value.dump();
  if (text.size() <= kLongest) return text;
  text.resize(utf8::complete_prefix(std::string_view(text).substr(0, kLongest)));
  return text + "…";
}

std::map<std::string_view, const Json*> by_key(const Json& object) {
  std::map<std::string_view, const Json*> members;
  for (const Json& member : object.members()) members[member.key()] = &member;
  return members;
}

}  // namespace

Json::Json() = default;
Json::Json(std::nullptr_t) {}
Json::Json(bool value) : kind_(Kind::Bool), bits_(value ? 1 : 0) {}
Json::Json(double value)
    : kind_(Kind::Number), form_(Form::Real), bits_(std::bit_cast<std::uint64_t>(value)) {}
Json::Json(bool negative, std::uint64_t bits)
    : kind_(Kind::Number), form_(negative ? Form::Negative : Form::Natural), bits_(bits) {}
Json::Json(std::string value) : kind_(Kind::String), text_(std::move(value)) {}
Json::Json(std::string_view value) : Json(std::string(value)) {}
Json::Json(const char* value) : Json(std::string(value)) {}

Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
// Through a copy, since `other` may be a part of this value.
Json& Json::operator=(const Json& other) { return *this = Json(other); }
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;

Json Json::object() {
  Json result;
  result.kind_ = Kind::Object;
  return result;
}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json result = object();
  for (const auto& [key, value] : members) result.set(key, value);
  return result;
}

Json Json::array(std::initializer_list<Json> values) {
  Json result;
  result.kind_ = Kind::Array;
  result.children_ = values;
  return result;
}

const std::vector<Json>& Json::items() const {
  expect(Kind::Array, "a list");
  return children_;
}

const std::vector<Json>& Json::members() const {
  expect(Kind::Object, "an object");
  return children_;
}

// Of two members with one key the later counts, as in Python.
const Json* Json::lookup(std::string_view key) const {
  const auto found = std::find_if(members().rbegin(), members().rend(),
                                  [&](const Json& member) { return member.key_ == key; });
  return found == children_.rend() ? nullptr : &*found;
}

const Json* Json::find(std::string_view key) const {
  const Json* member = lookup(key);
  return member && !member->is_null() ? member : nullptr;
}

const Json& Json::at(std::string_view key) const {
  if (const Json* member = lookup(key)) return *member;
  fail(ErrorKind::InvalidFile, source_ ? *source_ : "The JSON", " has no \"", key, "\"",
       key_.empty() ? "" : " in " + summary(key_),
       "; add it, or check that this is the right file.");
}

Json& Json::set(std::string_view key, Json value) {
  const Json* old = lookup(key);
  if (!old) return add(key, std::move(value));
  value.key_ = key;
  children_[static_cast<std::size_t>(old - children_.data())] = std::move(value);
  return *this;
}

Json& Json::add(std::string_view key, Json value) {
  expect(Kind::Object, "an object");
  value.key_ = key;
  children_.push_back(std::move(value));
  return *this;
}

Json& Json::push(Json value) {
  expect(Kind::Array, "a list");
  children_.push_back(std::move(value));
  return *this;
}

void Json::reject(std::string_view expected) const {
  fail(ErrorKind::InvalidFile, "In ", source_ ? *source_ : "the JSON", ", ",
       key_.empty() ? "the value" : summary(key_), " is ", summary(*this), ", but must be ",
       expected, ".");
}

bool Json::operator==(const Json& other) const {
  if (kind_ != other.kind_) return false;
  if (kind_ == Kind::Number && (form_ == Form::Real || other.form_ == Form::Real)) {
    return as<double>() == other.as<double>();
  }
  if (kind_ == Kind::Object) {
    return std::ranges::equal(by_key(*this), by_key(other), [](const auto& a, const auto& b) {
      return a.first == b.first && *a.second == *b.second;
    });
  }
  return form_ == other.form_ && bits_ == other.bits_ && text_ == other.text_ &&
         children_ == other.children_;
}

void Json::expect(Kind kind, std::string_view expected) const {
  if (kind_ != kind) reject(expected);
}

bool Json::boolean() const {
  expect(Kind::Bool, "true or false");
  return bits_ != 0;
}

std::int64_t Json::integer(std::int64_t lowest, std::int64_t highest) const {
  expect(Kind::Number, "a whole number");
  auto value = static_cast<std::int64_t>(bits_);
  bool fits = form_ == Form::Negative || value >= 0;
  if (form_ == Form::Real) {
    // Other writers spell 1024 as 1024.0, and 1000000 as 1e6.
    const auto number = std::bit_cast<double>(bits_);
    if (number != std::trunc(number)) reject("a whole number");
    fits = std::abs(number) < 0x1p63;
    value = fits ? static_cast<std::int64_t>(number) : 0;
  }
  if (!fits || value < lowest || value > highest) {
    reject(concat("between ", lowest, " and ", highest));
  }
  return value;
}

std::uint64_t Json::natural(std::uint64_t highest) const {
  if (kind_ == Kind::Number && form_ == Form::Natural && bits_ <= highest) return bits_;
  constexpr std::uint64_t kLargestSigned = std::numeric_limits<std::int64_t>::max();
  return static_cast<std::uint64_t>(
      integer(0, static_cast<std::int64_t>(std::min(highest, kLargestSigned))));
}

double Json::real(double largest) const {
  expect(Kind::Number, "a number");
  if (form_ == Form::Natural) return static_cast<double>(bits_);
  if (form_ == Form::Negative) return static_cast<double>(static_cast<std::int64_t>(bits_));
  const auto number = std::bit_cast<double>(bits_);
  if (std::isfinite(number) && std::abs(number) > largest) {
    reject(concat("between ", -largest, " and ", largest));
  }
  return number;
}

const std::string& Json::text() const {
  expect(Kind::String, "a string");
  return text_;
}

}  // namespace weft
