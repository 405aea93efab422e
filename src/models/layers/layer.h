#pragma once

// What the layers of a decoder share. A layer is described by plain data, and `make_layer` turns
// that into a function after declaring its parameters and its state.

#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "models/architecture.h"
#include "ops/norm.h"
#include "ops/recurrent.h"

namespace weft::models {

/// The standard deviation of fresh weights.
inline constexpr float kDeviation = 0.02F;

/// A pass on its way through the blocks, with what they hand to each other.
struct Flow : Pass {
  struct KeysAndValues {
    Tensor keys, values;  ///< Before RoPE.
    std::size_t state = 0;
  };

  Tensor token_positions;
  Tensors rotations;  ///< One for each of `Blueprint::rotaries`.
  /// Those of each block so far that attends, for later blocks that share them.
  std::map<std::int64_t, KeysAndValues> attended;

  /// Needs a cache.
  [[nodiscard]] ops::Recurrence recurrence(std::size_t state) const {
    return {(*cache)[state], layout.spans, slots};
  }
};

/// Maps x [B, T, C] to that shape.
using Layer = std::function<Tensor(const Tensor& x, Flow& flow)>;

/// An RMSNorm whose gain is held as it is, or as its difference from 1.
class Norm {
 public:
  Norm(const nn::Parameters& scope, std::int64_t width, float epsilon, bool adds_one)
      : spec_{.centered = false, .epsilon = epsilon, .adds_one = adds_one},
        gain_(scope.add({.name = "weight", .shape = {width}, .mean = adds_one ? 0.0F : 1.0F})) {}

  Tensor operator()(const Tensor& x) const { return ops::norm(spec_, x, gain_.value(), {}); }

 private:
  ops::NormSpec spec_;
  Variable gain_;
};

/// The place in a network at which a layer is being built.
struct Site {
  nn::Parameters parameters;
  const ModelConfig* config = nullptr;
  std::vector<State>* states = nullptr;
  std::int64_t layer = -1;
  bool joins = false;  ///< Whether matrices that share an input are held as one.
  bool norms_add_one = false;

  [[nodiscard]] Site scope(std::string_view name) const {
    Site inner = *this;
    inner.parameters = parameters.scope(name);
    return inner;
  }

  /// Returns the state's index in a cache.
  [[nodiscard]] std::size_t declare(State state) const {
    states->push_back(std::move(state));
    return states->size() - 1;
  }

  /// Over the residual stream, unless a width is given.
  [[nodiscard]] Norm norm(std::string_view name, std::int64_t width = 0) const {
    return {parameters.scope(name), width > 0 ? width : config->width, config->norm_epsilon,
            norms_add_one};
  }

  /// Maps of the residual stream.
  [[nodiscard]] nn::Projections inputs(const std::vector<nn::Projections::Output>& outputs,
                                       bool bias = false) const {
    return {parameters,
            config->width,
            outputs,
            {.bias = bias, .joined = joins, .deviation = kDeviation}};
  }

  /// A map whose result is added to the residual stream.
  [[nodiscard]] nn::Projections output(std::string_view name, std::int64_t in,
                                       bool bias = false) const {
    return {parameters,
            in,
            {{std::string(name), config->width}},
            {.bias = bias, .deviation = output_deviation()}};
  }

  [[nodiscard]] float output_deviation() const {
    return config->zero_init_outputs ? 0 : kDeviation;
  }

  /// A matrix [out, in] that no adapter changes.
  [[nodiscard]] nn::Parameter fixed_matrix(std::string_view name, std::int64_t out) const {
    return parameters.scope(name).add_joined(
        {{.name = "weight", .shape = {out, config->width}, .deviation = kDeviation}})[0];
  }
};

}  // namespace weft::models
