#pragma once

// A GGUF file's settings, whose keys begin with the name of its architecture.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "formats/gguf.h"

namespace weft::models {

class GgufKeys {
 public:
  GgufKeys(const Gguf& file, std::string_view architecture)
      : file_(file), prefix_(concat(architecture, '.')) {}

  [[nodiscard]] const Gguf& file() const { return file_; }

  [[nodiscard]] bool has(std::string_view name) const { return file_.metadata().has(key(name)); }
  [[nodiscard]] bool is_list(std::string_view name) const {
    return file_.metadata().is_array(key(name));
  }
  [[nodiscard]] std::optional<bool> flag(std::string_view name) const;
  [[nodiscard]] std::optional<std::int64_t> integer(std::string_view name) const;
  [[nodiscard]] std::optional<double> number(std::string_view name) const;
  [[nodiscard]] std::optional<std::string> text(std::string_view name) const;
  /// These two throw if the key is missing.
  [[nodiscard]] std::int64_t needed_integer(std::string_view name) const;
  [[nodiscard]] double needed_number(std::string_view name) const;
  /// A value for each layer, from a list or from one for all. It is empty if the key is missing.
  [[nodiscard]] std::vector<std::int64_t> per_layer(std::string_view name,
                                                    std::int64_t layers) const;
  /// A small tensor that holds settings, such as RoPE's divisors. It is empty if it is missing.
  [[nodiscard]] std::vector<float> table(std::string_view tensor) const;

  [[noreturn]] void refuse(std::string_view name, std::string_view supported) const;
  /// Refuses a key that is there with another value.
  void require_only(std::string_view name, std::int64_t value) const;

 private:
  [[nodiscard]] std::string key(std::string_view name) const { return concat(prefix_, name); }
  void require_key(std::string_view name) const;

  const Gguf& file_;
  std::string prefix_;
};

/// All of a file that is being written but its parameters.
struct GgufHeader {
  explicit GgufHeader(std::string_view architecture) : prefix(concat(architecture, '.')) {}

  void set_flag(std::string_view name, bool value) {
    metadata.set_flag(concat(prefix, name), value);
  }
  void set_integer(std::string_view name, std::int64_t value) {
    metadata.set_integer(concat(prefix, name), value);
  }
  void set_number(std::string_view name, double value) {
    metadata.set_number(concat(prefix, name), value);
  }
  void set_text(std::string_view name, std::string_view value) {
    metadata.set_text(concat(prefix, name), value);
  }
  /// A list of `value_of(layer)`.
  template <class Function>
  void set_per_layer(std::string_view name, std::int64_t layers, const Function& value_of) {
    std::vector<std::int32_t> values(layers);
    for (std::int64_t i = 0; i < layers; ++i) values[i] = static_cast<std::int32_t>(value_of(i));
    metadata.set_integers(concat(prefix, name), values);
  }

  std::string prefix;
  GgufMetadata metadata;
  std::map<std::string, std::vector<float>> tables;  ///< As in `GgufKeys::table`.
};

/// Throws `Unsupported` for a model that GGUF has no keys for.
[[noreturn]] void refuse_to_write(std::string_view what);

}  // namespace weft::models
