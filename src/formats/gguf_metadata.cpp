#include "formats/gguf_metadata.h"

#include <array>
#include <utility>

#include "base/fail.h"
#include "formats/gguf_encoding.h"

namespace weft {
namespace {

enum class Type : std::uint32_t {
  U8,
  I8,
  U16,
  I16,
  U32,
  I32,
  F32,
  Bool,
  Text,
  Array,
  U64,
  I64,
  F64
};

struct TypeFacts {
  std::string_view name;
  std::uint64_t size;  ///< For a text or an array, the least.
};

constexpr auto kTypes = std::to_array<TypeFacts>({{"u8", 1},
                                                  {"i8", 1},
                                                  {"u16", 2},
                                                  {"i16", 2},
                                                  {"u32", 4},
                                                  {"i32", 4},
                                                  {"f32", 4},
                                                  {"bool", 1},
                                                  {"string", 8},
                                                  {"array", 12},
                                                  {"u64", 8},
                                                  {"i64", 8},
                                                  {"f64", 8}});

const TypeFacts& facts_of(Type type) { return kTypes.at(static_cast<std::size_t>(type)); }

Type read_type(GgufCursor& cursor) {
  const auto number = cursor.read<std::uint32_t>();
  if (number >= kTypes.size()) refuse_damaged(cursor.source(), "a value has the type ", number);
  return static_cast<Type>(number);
}

void skip(GgufCursor& cursor, Type type, std::uint64_t count, std::uint64_t depth) {
  cursor.expect(count, facts_of(type).size);
  require_at_most(limits::kGgufArrayItems, count, cursor.source(), "items in an array");
  require_at_most(limits::kGgufArrayDepth, depth, cursor.source(), "levels of nested arrays");
  if (type != Type::Text && type != Type::Array) {
    cursor.take(count, facts_of(type).size);
    return;
  }
  for (std::uint64_t i = 0; i < count; ++i) {
    if (type == Type::Text) {
      cursor.read_text();
    } else {
      const Type item = read_type(cursor);
      skip(cursor, item, cursor.read<std::uint64_t>(), depth + 1);
    }
  }
}

/// The items of an encoded value: those of an array, or the value itself.
class Items {
 public:
  Items(std::string_view encoded, std::string_view key, std::string_view source)
      : cursor_(encoded, source), key_(key), type_(read_type(cursor_)) {
    if (type_ != Type::Array) return;
    is_array_ = true;
    type_ = read_type(cursor_);
    count_ = cursor_.read<std::uint64_t>();
  }

  [[nodiscard]] std::uint64_t count() const { return count_; }
  [[nodiscard]] bool is_array() const { return is_array_; }

  std::int64_t integer() {
    switch (type_) {
      case Type::Bool:
      case Type::U8: return cursor_.read<std::uint8_t>();
      case Type::I8: return cursor_.read<std::int8_t>();
      case Type::U16: return cursor_.read<std::uint16_t>();
      case Type::I16: return cursor_.read<std::int16_t>();
      case Type::U32: return cursor_.read<std::uint32_t>();
      case Type::I32: return cursor_.read<std::int32_t>();
      case Type::I64: return cursor_.read<std::int64_t>();
      case Type::U64: {
        const auto value = cursor_.read<std::int64_t>();
        if (value < 0) reject("an integer below 2^63");
        return value;
      }
      default: reject("an integer");
    }
  }

  double number() {
    if (type_ == Type::F32) return static_cast<double>(cursor_.read<float>());
    if (type_ == Type::F64) return cursor_.read<double>();
    if (type_ == Type::Text || type_ == Type::Array) reject("a number");
    return static_cast<double>(integer());
  }

  std::string_view text() {
    if (type_ != Type::Text) reject("a string");
    return cursor_.read_text();
  }

  std::string describe() {
    if (is_array_) return kind();
    switch (type_) {
      case Type::Text: return std::string(text());
      case Type::Bool: return integer() != 0 ? "true" : "false";
      case Type::F32:
      case Type::F64: return number_text(number());
      case Type::U64: return concat(cursor_.read<std::uint64_t>());
      default: return concat(integer());
    }
  }

  [[noreturn]] void reject(std::string_view expected) const {
    fail(ErrorKind::InvalidFile, "The value of ", key_, " in ", cursor_.source(), " is ", kind(),
         " where ", expected, " is needed; convert the model again.");
  }

 private:
  [[nodiscard]] std::string kind() const {
    const std::string_view name = facts_of(type_).name;
    return is_array_ ? concat(name, '[', count_, ']') : std::string(name);
  }

  GgufCursor cursor_;
  std::string_view key_;
  Type type_;
  bool is_array_ = false;
  std::uint64_t count_ = 1;
};

using Values = std::map<std::string, std::string, std::less<>>;

template <class T>
std::optional<T> single(const Values& values, std::string_view key, std::string_view source,
                        T (Items::*next)()) {
  const auto found = values.find(key);
  if (found == values.end()) return std::nullopt;
  Items items(found->second, key, source);
  if (items.is_array()) items.reject("a single value");
  return (items.*next)();
}

template <class T>
std::vector<T> several(const Values& values, std::string_view key, std::string_view source,
                       T (Items::*next)()) {
  const auto found = values.find(key);
  if (found == values.end()) return {};
  Items items(found->second, key, source);
  std::vector<T> result(static_cast<std::size_t>(items.count()));
  for (T& item : result) item = (items.*next)();
  return result;
}

std::string array_start(Type item, std::uint64_t count) {
  return gguf_bytes(Type::Array) + gguf_bytes(item) + gguf_bytes(count);
}

template <class T>
std::string array_of(Type item, std::span<const T> values) {
  std::string bytes = array_start(item, values.size());
  for (const T value : values) bytes += gguf_bytes(value);
  return bytes;
}

}  // namespace

std::vector<std::string> GgufMetadata::keys() const {
  std::vector<std::string> keys;
  keys.reserve(values_.size());
  for (const auto& [key, value] : values_) keys.push_back(key);
  return keys;
}

std::optional<bool> GgufMetadata::flag(std::string_view key) const {
  const auto value = integer(key);
  return value ? std::optional(*value != 0) : std::nullopt;
}

std::optional<std::int64_t> GgufMetadata::integer(std::string_view key) const {
  return single(values_, key, source_, &Items::integer);
}

std::optional<double> GgufMetadata::number(std::string_view key) const {
  return single(values_, key, source_, &Items::number);
}

std::optional<std::string> GgufMetadata::text(std::string_view key) const {
  return std::optional<std::string>(single(values_, key, source_, &Items::text));
}

std::optional<std::int32_t> GgufMetadata::token_id(std::string_view key) const {
  const auto id = integer(key);
  if (!id || *id < 0 || !std::in_range<std::int32_t>(*id)) return std::nullopt;
  return static_cast<std::int32_t>(*id);
}

std::vector<std::int64_t> GgufMetadata::integers(std::string_view key) const {
  return several(values_, key, source_, &Items::integer);
}

std::vector<double> GgufMetadata::numbers(std::string_view key) const {
  return several(values_, key, source_, &Items::number);
}

std::vector<std::string_view> GgufMetadata::texts(std::string_view key) const {
  return several(values_, key, source_, &Items::text);
}

bool GgufMetadata::is_array(std::string_view key) const {
  const auto found = values_.find(key);
  return found != values_.end() && Items(found->second, key, source_).is_array();
}

std::string GgufMetadata::describe(std::string_view key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? "" : Items(found->second, key, source_).describe();
}

void GgufMetadata::set_flag(const std::string& key, bool value) {
  values_[key] = gguf_bytes(Type::Bool) + gguf_bytes(value);
}

void GgufMetadata::set_integer(const std::string& key, std::int64_t value) {
  values_[key] = std::in_range<std::uint32_t>(value)
                     ? gguf_bytes(Type::U32) + gguf_bytes(static_cast<std::uint32_t>(value))
                     : gguf_bytes(Type::I64) + gguf_bytes(value);
}

void GgufMetadata::set_number(const std::string& key, double value) {
  values_[key] = gguf_bytes(Type::F32) + gguf_bytes(static_cast<float>(value));
}

void GgufMetadata::set_text(const std::string& key, std::string_view value) {
  values_[key] = gguf_bytes(Type::Text) + gguf_text(value);
}

void GgufMetadata::set_integers(const std::string& key, std::span<const std::int32_t> values) {
  values_[key] = array_of(Type::I32, values);
}

void GgufMetadata::set_numbers(const std::string& key, std::span<const float> values) {
  values_[key] = array_of(Type::F32, values);
}

void GgufMetadata::set_texts(const std::string& key, std::span<const std::string> values) {
  std::string& bytes = values_[key] = array_start(Type::Text, values.size());
  for (const std::string& value : values) bytes += gguf_text(value);
}

void GgufMetadata::merge(const GgufMetadata& other) {
  for (const auto& [key, value] : other.values_) values_[key] = value;
}

void GgufMetadata::read_entry(GgufCursor& cursor) {
  const std::string_view key = cursor.read_name();
  const std::size_t start = cursor.position();
  skip(cursor, read_type(cursor), 1, 0);
  if (!values_.emplace(key, cursor.since(start)).second) {
    refuse_damaged(cursor.source(), "it has the key ", key, " twice");
  }
}

std::string GgufMetadata::encode() const {
  std::string bytes;
  for (const auto& [key, value] : values_) bytes += gguf_text(key) + value;
  return bytes;
}

}  // namespace weft
