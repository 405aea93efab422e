#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

class GgufCursor;

/// A GGUF file's keys and values. A missing key gives nothing; a value of the wrong kind is an
/// `InvalidFile` error that names the key. Writers disagree about widths, so any will do.
class GgufMetadata {
 public:
  /// `source` names the file in errors.
  explicit GgufMetadata(std::string source = "the model") : source_(std::move(source)) {}

  [[nodiscard]] const std::string& source() const { return source_; }
  /// Sorted.
  [[nodiscard]] std::vector<std::string> keys() const;
  [[nodiscard]] bool has(std::string_view key) const { return values_.contains(key); }

  [[nodiscard]] bool is_array(std::string_view key) const;

  [[nodiscard]] std::optional<bool> flag(std::string_view key) const;
  [[nodiscard]] std::optional<std::int64_t> integer(std::string_view key) const;
  [[nodiscard]] std::optional<double> number(std::string_view key) const;
  [[nodiscard]] std::optional<std::string> text(std::string_view key) const;
  /// Nothing also for 0xFFFFFFFF and -1, which mean that there is no such token.
  [[nodiscard]] std::optional<std::int32_t> token_id(std::string_view key) const;

  /// A missing array is empty, and a single value is an array of one.
  [[nodiscard]] std::vector<std::int64_t> integers(std::string_view key) const;
  [[nodiscard]] std::vector<double> numbers(std::string_view key) const;
  /// Valid until the key is set again, or this object ends.
  [[nodiscard]] std::vector<std::string_view> texts(std::string_view key) const;

  /// For people: a number, a text, or an array's length and type.
  [[nodiscard]] std::string describe(std::string_view key) const;

  /// These write the types that llama.cpp insists on: u32 for an integer, f32 for a number.
  void set_flag(const std::string& key, bool value);
  void set_integer(const std::string& key, std::int64_t value);
  void set_number(const std::string& key, double value);
  void set_text(const std::string& key, std::string_view value);
  void set_integers(const std::string& key, std::span<const std::int32_t> values);
  void set_numbers(const std::string& key, std::span<const float> values);
  void set_texts(const std::string& key, std::span<const std::string> values);
  /// Takes all of `other`'s values, in place of any with the same keys.
  void merge(const GgufMetadata& other);
  void erase(const std::string& key) { values_.erase(key); }

  /// Reads one key with its value.
  void read_entry(GgufCursor& cursor);
  /// All keys with their values, as a file holds them.
  [[nodiscard]] std::string encode() const;

 private:
  std::string source_;
  std::map<std::string, std::string, std::less<>> values_;  ///< Each as in a file, its type first.
};

}  // namespace weft
