#include "models/file_plan.h"

#include "models/architecture.h"
#include "models/family.h"

namespace weft::models {

HostTensor PlannedTensor::assemble(const ParameterReader& read, ThreadPool& pool) const {
  const auto read_part = [&](const nn::ParameterSpec& spec, const Placement& placement) {
    HostTensor part = read(spec, encoding, placement.columns);
    to_stored_values(part, placement.values);
    return part;
  };
  const auto& [first, placement] = parts[0];
  HostTensor whole =
      placement.place ? HostTensor(name(), encoding, placement.shape) : read_part(first, placement);
  if (placement.place) {
    for (const auto& [spec, own] : parts) whole.scatter(read_part(spec, own), own.run, own.place);
  }
  if (placement.transposed != first.transposed) whole.transpose(pool);
  return whole;
}

std::vector<PlannedTensor> plan_file(
    const ModelConfig& config, FileFormat format,
    const std::function<Encoding(const nn::ParameterSpec&)>& encoding_of) {
  std::vector<PlannedTensor> plan;
  for (nn::ParameterSpec& spec : parameter_specs(config)) {
    Placement placement = family_of(config).placements(config, spec, format).front();
    // A matrix is asked for as the file has it, since it is then quantised along the file's rows.
    spec.transposed = placement.transposed && spec.shape.size() == 2;
    if (plan.empty() || plan.back().name() != placement.name)
      plan.push_back({encoding_of(spec), {}});
    plan.back().parts.emplace_back(std::move(spec), std::move(placement));
  }
  return plan;
}

void write_safetensors(const Path& path, const std::vector<PlannedTensor>& plan,
                       const ParameterReader& read, const Metadata& metadata, ThreadPool& pool) {
  std::vector<SafetensorsWriter::Entry> entries;
  entries.reserve(plan.size());
  for (const PlannedTensor& tensor : plan) {
    entries.push_back({tensor.name(), std::get<DType>(tensor.encoding), tensor.shape()});
  }
  SafetensorsWriter writer(path, entries, metadata);
  for (const PlannedTensor& tensor : plan) writer.write(tensor.assemble(read, pool).bytes());
  writer.commit();
}

}  // namespace weft::models
