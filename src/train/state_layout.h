#pragma once

// In memory, parameters are joined, transposed and packed as suits the kernels. A checkpoint must
// outlast those choices, so it holds each parameter, and each of its moments, under the name and in
// the shape that a model's file has for it.

#include <weft/language_model.h>
#include <weft/optim.h>

#include <cstdint>
#include <string>
#include <vector>

namespace weft::train {

/// A Variable of a run, and the tensors of a checkpoint that fill it.
struct SavedVariable {
  struct Part {
    std::string name;
    Shape shape;
    bool transposed = false;  ///< Whether the Variable holds it so.
    std::int64_t first = 0;   ///< The element of the Variable at which it begins.
  };

  Variable variable;
  std::vector<Part> parts{};
};

using StateLayout = std::vector<SavedVariable>;

/// "model.NAME" for each parameter that trains, and if asked for the others too.
[[nodiscard]] StateLayout model_layout(const LanguageModel& model, bool with_frozen);

/// "optimizer.RULE.MOMENT.NAME" for each moment of each parameter, and "optimizer.KEY" for
/// counters.
[[nodiscard]] StateLayout optimizer_layout(const LanguageModel& model, const optim::Rule& rule,
                                           const optim::State& state);

}  // namespace weft::train
