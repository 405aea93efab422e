#pragma once

#include <optional>
#include <string>

#include "base/file.h"

namespace weft::models {

/// What the names of a model and of an adapter mean, as local paths.
struct ModelPaths {
  /// Downloads what is on the hub. `model` may be an adapter, if `adapter` is empty.
  [[nodiscard]] static ModelPaths resolve(const std::string& model, const std::string& adapter);

  /// The adapter if that has a tokenizer, and else the base.
  [[nodiscard]] const Path& tokenizer() const;

  Path base;
  std::optional<Path> adapter;
};

}  // namespace weft::models
