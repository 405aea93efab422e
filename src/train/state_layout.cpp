#include "train/state_layout.h"

#include "base/fail.h"
#include "ops/variable_reader.h"
#include "optim/group.h"

namespace weft::train {
namespace {

/// `parameter`, whose Variable begins at the element `start` of the one that is saved.
SavedVariable::Part part_of(const nn::Parameter& parameter, std::string_view prefix,
                            std::int64_t start) {
  const nn::ParameterSpec& spec = parameter.spec;
  if (parameter.first_row > 0) {
    start += element_count(spec.shape) / spec.held_shape()[0] * parameter.first_row;
  }
  return {concat(prefix, spec.name), spec.shape, spec.transposed, start};
}

}  // namespace

StateLayout model_layout(const LanguageModel& model, bool with_frozen) {
  StateLayout layout;
  for (const nn::Parameter& parameter : model.parameters().list()) {
    if (parameter.frozen && !with_frozen) continue;
    if (parameter.first_row == 0) layout.push_back({parameter.variable});
    layout.back().parts.push_back(part_of(parameter, "model.", 0));
  }
  return layout;
}

StateLayout optimizer_layout(const LanguageModel& model, const optim::Rule& rule,
                             const optim::State& state) {
  StateLayout layout;
  for (const auto& [key, variable] : state) {
    const std::string name = "optimizer." + key;
    SavedVariable& saved = layout.emplace_back(SavedVariable{variable});
    for (const nn::Parameter& parameter : model.parameters().list()) {
      if (parameter.frozen) continue;
      const std::string flat = concat('.', optim::flat_name(parameter.variable, rule), '.');
      const std::size_t at = name.find(flat);
      if (at == std::string::npos) continue;
      const std::string prefix = concat(std::string(name).replace(at, flat.size(), "."), '.');
      saved.parts.push_back(part_of(parameter, prefix, ops::first_element(parameter.variable)));
    }
    if (saved.parts.empty()) saved.parts.push_back({name, variable.value().shape()});
  }
  return layout;
}

}  // namespace weft::train
