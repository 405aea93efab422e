#include "nn/file_layout.h"

#include <algorithm>

#include "base/fail.h"

namespace weft::nn {
namespace {

/// Weft 0.1.0 wrote no note, but always this metadata, and the tensors in the order of their
/// declaration. Python's safetensors writes those of one type in the order of their names.
WeightLayout layout_by_writer(const Safetensors& file, const std::vector<Parameter>& parameters) {
  const auto place = [&](const Parameter& parameter) {
    return file.at(parameter.spec.name).bytes.data();
  };
  if (file.metadata() != Metadata{{"format", "pt"}} ||
      !std::ranges::is_sorted(parameters, {}, place))
    return WeightLayout::OutIn;
  const auto name = [](const Parameter& parameter) { return parameter.spec.name; };
  if (!std::ranges::is_sorted(parameters, {}, name)) return WeightLayout::InOut;
  fail(ErrorKind::InvalidFile, file.source(),
       " does not tell which way its square weights lie; load it with "
       "WeightLayout::OutIn if PyTorch saved it, or with WeightLayout::InOut if Weft did.");
}

}  // namespace

Metadata layout_note(WeightLayout layout) {
  return {{"weft_linear_weights", layout == WeightLayout::InOut ? "in_out" : "out_in"}};
}

WeightLayout layout_of(const Safetensors& file, const std::vector<Parameter>& parameters) {
  for (const WeightLayout layout : {WeightLayout::InOut, WeightLayout::OutIn}) {
    if (std::ranges::includes(file.metadata(), layout_note(layout))) return layout;
  }
  bool matters = false;
  for (const Parameter& parameter : parameters) {
    const ParameterSpec& spec = parameter.spec;
    if (spec.role != ParameterRole::LinearWeight) continue;
    if (spec.shape[0] != spec.shape[1])
      return file.at(spec.name).shape == spec.shape ? WeightLayout::InOut : WeightLayout::OutIn;
    matters = matters || spec.shape[0] > 1;
  }
  return matters ? layout_by_writer(file, parameters) : WeightLayout::InOut;
}

}  // namespace weft::nn
