#pragma once

// Which tensors a model's file gets, and how each is made from the parameters.

#include <weft/language_model.h>

#include <functional>
#include <utility>
#include <vector>

#include "formats/safetensors.h"
#include "models/placement.h"

namespace weft::models {

/// Gives a parameter in its `held_shape`, and in this encoding and order of columns.
using ParameterReader =
    std::function<HostTensor(const nn::ParameterSpec&, const Encoding&, const nn::ColumnOrder&)>;

/// One tensor of a file, with the parameters that it holds.
struct PlannedTensor {
  Encoding encoding;
  std::vector<std::pair<nn::ParameterSpec, Placement>> parts;

  [[nodiscard]] const std::string& name() const { return parts[0].second.name; }
  [[nodiscard]] Shape shape() const { return parts[0].second.stored_shape(); }
  [[nodiscard]] HostTensor assemble(const ParameterReader& read, ThreadPool& pool) const;
};

[[nodiscard]] std::vector<PlannedTensor> plan_file(
    const ModelConfig& config, FileFormat format,
    const std::function<Encoding(const nn::ParameterSpec&)>& encoding_of);

/// No tensor of the `plan` may be quantised.
void write_safetensors(const Path& path, const std::vector<PlannedTensor>& plan,
                       const ParameterReader& read, const Metadata& metadata, ThreadPool& pool);

}  // namespace weft::models
