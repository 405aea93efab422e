#include "text/jinja/value.h"

#include <algorithm>

#include "formats/json.h"
#include "text/jinja/bounds.h"

namespace weft::jinja {
namespace {

Value number_of(const Json& json) {
  // Only its spelling tells 1.0 from 1.
  const bool is_whole = json.dump().find_first_of(".eE") == std::string::npos;
  return is_whole ? Value(json.as<std::int64_t>()) : Value(json.as<double>());
}

bool have_equal_entries(const Dict& a, const Dict& b) {
  return a.entries().size() == b.entries().size() &&
         std::all_of(a.entries().begin(), a.entries().end(), [&](const Dict::Entry& entry) {
           const Value* other = b.find(entry.first);
           return other && *other == entry.second;
         });
}

}  // namespace

Value::Value(Text text)
    : kind_(Kind::String),
      deep_size_(text.size()),
      contents_(std::make_shared<Text>(std::move(text))) {}

Value::Value(List items) : kind_(Kind::List) {
  for (const Value& item : items) count_in(item);
  contents_ = std::make_shared<List>(std::move(items));
}

Value::Value(Dict entries) : kind_(Kind::Dict) {
  for (const auto& [key, value] : entries.entries()) {
    count_in(key);
    count_in(value);
  }
  contents_ = std::make_shared<Dict>(std::move(entries));
}

Value::Value(Variables* attributes)
    : kind_(Kind::Namespace), contents_(std::make_shared<Variables*>(attributes)) {}

Value::Value(Function function)
    : kind_(Kind::Function), contents_(std::make_shared<Function>(std::move(function))) {}

// Shared items count each time, so that no pass over a value can take exponential time.
void Value::count_in(const Value& item) {
  depth_ = std::max(depth_, item.depth_ + 1);
  deep_size_ += sizeof(Value) + item.deep_size_;
  check_depth(depth_);
  check_size(deep_size_);
}

Value Value::missing(std::string_view name) {
  constexpr std::size_t kLongestName = 64;
  Value value;
  value.contents_ = std::make_shared<std::string>(name.substr(0, kLongestName));
  return value;
}

Value Value::from_json(const Json& json, Origin origin) {
  switch (json.kind()) {
    case Json::Kind::Null: return nullptr;
    case Json::Kind::Bool: return json.as<bool>();
    case Json::Kind::Number: return number_of(json);
    case Json::Kind::String: return Text(json.as<std::string_view>(), origin);
    case Json::Kind::Array: {
      List items;
      for (const Json& item : json.items()) items.push_back(from_json(item, origin));
      return items;
    }
    case Json::Kind::Object: break;
  }
  Dict entries;
  for (const Json& member : json.members()) {
    entries.set(Text(member.key(), origin), from_json(member, origin));
  }
  return entries;
}

bool Value::is_true() const {
  if (is_number()) return real() != 0;
  return is(Kind::Namespace) || is(Kind::Function) || deep_size_ > 0;
}

template <class T>
const T& Value::contents(Kind kind, std::string_view expected) const {
  if (!is(kind)) fault("needs ", expected, " but has ", describe());
  return *static_cast<const T*>(contents_.get());
}

std::int64_t Value::integer() const {
  if (!is_whole()) fault("needs an integer but has ", describe());
  return integer_;
}

double Value::real() const {
  if (!is_number()) fault("needs a number but has ", describe());
  return is_whole() ? static_cast<double>(integer_) : real_;
}

const Text& Value::text() const { return contents<Text>(Kind::String, "a string"); }
const List& Value::list() const { return contents<List>(Kind::List, "a list"); }
const Dict& Value::dict() const { return contents<Dict>(Kind::Dict, "a dict"); }

Variables& Value::attributes() const {
  return *contents<Variables*>(Kind::Namespace, "a namespace");
}

const Function& Value::function() const { return contents<Function>(Kind::Function, "a function"); }

List Value::items() const {
  List items;
  if (is(Kind::String)) {
    check_size(text().size() * sizeof(Value));
    const std::vector<std::size_t> offsets = character_offsets(text().bytes());
    for (std::size_t i = 1; i < offsets.size(); ++i) {
      items.emplace_back(text().part(offsets[i - 1], offsets[i]));
    }
  } else if (is(Kind::Dict)) {
    for (const Dict::Entry& entry : dict().entries()) items.push_back(entry.first);
  } else if (is_defined()) {
    items = list();
  }
  return items;
}

std::size_t Value::shallow_size() const {
  if (is(Kind::List)) return list().size() * sizeof(Value);
  return is(Kind::Dict) ? dict().entries().size() * sizeof(Dict::Entry) : deep_size_;
}

std::string Value::describe() const {
  switch (kind_) {
    case Kind::None: return "none";
    case Kind::Bool: return "a boolean";
    case Kind::Integer: return "an integer";
    case Kind::Real: return "a float";
    case Kind::String: return "a string";
    case Kind::List: return "a list";
    case Kind::Dict: return "a dict";
    case Kind::Namespace: return "a namespace";
    case Kind::Function: return "a function";
    case Kind::Undefined: break;
  }
  if (!contents_) return "an undefined value";
  return concat("the undefined '", *static_cast<const std::string*>(contents_.get()), "'");
}

bool Value::operator==(const Value& other) const {
  if (is_whole() && other.is_whole()) return integer_ == other.integer_;
  if (is_number() && other.is_number()) return real() == other.real();
  if (kind_ != other.kind_) return false;
  switch (kind_) {
    case Kind::String: return text().bytes() == other.text().bytes();
    case Kind::List: return list() == other.list();
    case Kind::Dict: return have_equal_entries(dict(), other.dict());
    case Kind::Namespace:
    case Kind::Function: return contents_ == other.contents_;
    default: return true;
  }
}

void Dict::set(const Value& key, Value value) {
  if (!key.is(Value::Kind::String) && !key.is_whole()) {
    unsupported(key.describe(), " as the key of a dict");
  }
  const std::size_t next = entries_.size();
  const std::size_t place =
      key.is_whole() ? places_of_integers_.try_emplace(key.integer(), next).first->second
                     : places_of_strings_.try_emplace(key.text().bytes(), next).first->second;
  if (place == next) entries_.emplace_back(key, Value());
  entries_[place].second = std::move(value);
}

const Value* Dict::find(std::string_view key) const {
  const auto place = places_of_strings_.find(key);
  return place == places_of_strings_.end() ? nullptr : &entries_[place->second].second;
}

const Value* Dict::find(const Value& key) const {
  if (key.is(Value::Kind::String)) return find(key.text().bytes());
  if (!key.is_whole()) return nullptr;
  const auto place = places_of_integers_.find(key.integer());
  return place == places_of_integers_.end() ? nullptr : &entries_[place->second].second;
}

}  // namespace weft::jinja
