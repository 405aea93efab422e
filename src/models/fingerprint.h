#pragma once

// How an adapter knows its base again. A hash would not do, since a quantised copy of the base must
// pass. So the adapter keeps a few of the weights themselves, and compares them as closely as their
// rounding allows.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/json.h"

namespace weft::models {

/// The key of the fingerprint in the metadata of an adapter's safetensors file.
inline constexpr const char* kFingerprintKey = "weft.base";

/// The first rows of a parameter, whose rows are its outputs. A vector is one row.
struct Rows {
  std::int64_t width = 0;
  std::vector<float> values;

  [[nodiscard]] std::int64_t count() const { return std::ssize(values) / width; }
};

/// An adapter together with a model that it fits.
struct AdaptedModel {
  std::vector<std::string> layers;   ///< Those that are adapted, in the model's order.
  std::vector<std::string> vectors;  ///< The names of the model's gains and biases.
  double scale = 1;                  ///< The factor on B A.
  /// At most `count` rows of the model's or the adapter's parameter of this name.
  std::function<Rows(const std::string& name, std::int64_t count)> read;
};

[[nodiscard]] Json fingerprint_of(const AdaptedModel& model);

/// What shows that the model is not the base that had `recorded`, or nothing if it may be.
[[nodiscard]] std::optional<std::string> mismatch(const Json& recorded, const AdaptedModel& model);

}  // namespace weft::models
