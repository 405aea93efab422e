#pragma once

#include <weft/nn.h>

#include <cstdint>
#include <functional>
#include <string>

#include "models/host_tensor.h"

namespace weft::models {

enum class FileFormat : std::uint8_t { Folder, Gguf };

/// Where and how a file holds one parameter. Reading and writing both follow from it, so a family
/// states each difference between the formats once.
struct Placement {
  /// What the file has in place of each value w.
  enum class Values : std::uint8_t { Same, PlusOne, NegativeExponential };
  enum class Container : std::uint8_t {
    Whole,
    PerExpert,  ///< A tensor for each index of the first axis, which replaces "{}" in the name.
    Mxfp4,      ///< transformers' NAME_blocks and NAME_scales.
  };

  std::string name;
  Shape shape;  ///< Of the file's tensor, but for `transposed`. It may hold other parameters too.
  bool transposed = false;  ///< Whether the file has the last two axes the other way round.
  /// If set, the i-th run of `run` elements of the parameter is run `place(i)` of the tensor.
  std::function<std::int64_t(std::int64_t)> place{};
  std::int64_t run = 1;
  nn::ColumnOrder columns{};
  Values values = Values::Same;
  Container container = Container::Whole;

  [[nodiscard]] Shape stored_shape() const;

  // Each of these returns the placement with one more difference.

  [[nodiscard]] Placement named(std::string other) const;
  /// From the index `first` of the first axis on, `groups` groups of several items, each `item`
  /// indices long, are dealt out: the first item of every group comes first, then the second ones.
  /// That repeats every `period` indices, or with 0 spans all the rest.
  [[nodiscard]] Placement dealt(std::int64_t groups, std::int64_t item, std::int64_t first = 0,
                                std::int64_t period = 0) const;
  /// It is the part from the row `first` on of a matrix of `rows` rows.
  [[nodiscard]] Placement within(std::int64_t rows, std::int64_t first) const;
  /// It is one `half` of the second axis of a tensor in which two parameters follow each other,
  /// or else alternate.
  [[nodiscard]] Placement fused(int half, bool alternates = false) const;
};

/// Turns a file's tensor into the parameter of `spec`, in its `held_shape`. The encoding stays if
/// it can.
[[nodiscard]] HostTensor from_stored(HostTensor stored, const Placement& placement,
                                     const nn::ParameterSpec& spec, ThreadPool& pool);

/// Gives the f32 values of a parameter as a file has them.
void to_stored_values(HostTensor& tensor, Placement::Values values);

}  // namespace weft::models
