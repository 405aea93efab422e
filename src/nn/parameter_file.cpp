#include "nn/parameter_file.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "formats/safetensors.h"
#include "nn/file_layout.h"
#include "ops/variable_reader.h"

namespace weft::nn {
namespace {

DType held_type(const Parameter& parameter) { return parameter.variable.value().dtype(); }

/// The parameters as a file in this layout has them. A Linear's weight is then defined as
/// [out, in], and so is held transposed exactly if it was not before.
std::vector<Parameter> in_layout(std::vector<Parameter> parameters, WeightLayout layout) {
  for (Parameter& parameter : parameters) {
    ParameterSpec& spec = parameter.spec;
    if (layout == WeightLayout::InOut || spec.role != ParameterRole::LinearWeight) continue;
    std::ranges::reverse(spec.shape);
    spec.transposed = !spec.transposed;
  }
  return parameters;
}

/// PyTorch's batch norm also saves a count, which it needs only where it has no momentum.
bool is_batch_count(const std::string& name, const std::set<std::string_view>& names) {
  constexpr std::string_view kCount = "num_batches_tracked";
  return name.ends_with(kCount) &&
         names.contains(name.substr(0, name.size() - kCount.size()) + "running_mean");
}

void require_same_parameters(const Safetensors& file, const std::vector<Parameter>& parameters) {
  std::set<std::string_view> names;
  for (const Parameter& parameter : parameters) {
    const ParameterSpec& spec = parameter.spec;
    require(!parameter.block_type, "The parameter ", spec.name,
            " is quantised, so it cannot be assigned; build the model with dense weights.");
    if (const Shape& shape = file.at(spec.name).shape; shape != spec.shape) {
      fail(ErrorKind::InvalidFile, "The tensor ", spec.name, " in ", file.source(),
           " has the shape ", shape, " where the model has ", spec.shape,
           "; build the model that was saved.");
    }
    names.insert(spec.name);
  }
  for (const StoredTensor& stored : file.tensors()) {
    if (names.contains(stored.name) || is_batch_count(stored.name, names)) continue;
    fail(ErrorKind::InvalidFile, file.source(), " has the tensor ", stored.name,
         ", which the model lacks; build the model that was saved.");
  }
}

/// The value of `parameter` as it is held.
Tensor read_parameter(const StoredTensor& stored, const Parameter& parameter) {
  const DType held = held_type(parameter);
  DType dtype = held;
  if (held == DType::F64 || stored.holds(DType::F64)) {
    dtype = stored.holds(DType::F64) ? DType::F64 : DType::F32;
  }
  const Device device = parameter.variable.value().device();
  const Tensor value = cast(from_bytes(stored.read(dtype), stored.shape, dtype, device), held);
  return parameter.spec.transposed ? transpose(value) : value;
}

}  // namespace

DType saved_type(const Parameter& parameter, DType doubles_as) {
  if (parameter.block_type) return DType::F16;
  return held_type(parameter) == DType::F64 ? doubles_as : held_type(parameter);
}

Bytes saved_bytes(const Parameter& parameter, DType dtype, ops::VariableReader& reader) {
  const ParameterSpec& spec = parameter.spec;
  if (spec.transposed || held_type(parameter) != dtype) {
    const Tensor held = parameter.value().dense();
    return reader.read(Variable(cast(spec.transposed ? transpose(held) : held, dtype)));
  }
  const std::size_t bytes = element_count(spec.shape) * size_of(dtype);
  const std::size_t first =
      parameter.first_row == 0 || bytes == 0 ? 0 : bytes / spec.shape[0] * parameter.first_row;
  return reader.read(parameter.variable).subspan(first, bytes);
}

void write_parameters(const Path& path, const std::vector<Parameter>& parameters, DType doubles_as,
                      const Metadata& metadata) {
  std::vector<SafetensorsWriter::Entry> entries;
  entries.reserve(parameters.size());
  for (const Parameter& parameter : parameters) {
    entries.push_back(
        {parameter.spec.name, saved_type(parameter, doubles_as), parameter.spec.shape});
  }
  SafetensorsWriter writer(path, entries, metadata);
  ops::VariableReader reader;
  for (const Parameter& parameter : parameters) {
    writer.write(saved_bytes(parameter, saved_type(parameter, doubles_as), reader));
  }
  writer.commit();
}

void Parameters::save(const std::string& path, WeightLayout layout) const {
  write_parameters(path, in_layout(list(), layout), DType::F64, layout_note(layout));
}

void Parameters::load(const std::string& path, std::optional<WeightLayout> layout) const {
  const Safetensors file = Safetensors::open(path);
  const std::vector<Parameter> stored =
      in_layout(list(), layout ? *layout : layout_of(file, list()));
  require_same_parameters(file, stored);
  // All is read before anything is assigned, since reading may still throw.
  std::vector<Tensors> parts;
  for (const Parameter& parameter : stored) {
    if (parameter.first_row == 0) parts.emplace_back();
    parts.back().push_back(read_parameter(file.at(parameter.spec.name), parameter));
  }
  auto next = parts.begin();
  for (const Variable& variable : variables()) {
    const Tensors& rows = *next++;
    variable.assign(rows.size() == 1 ? rows[0] : concatenate(rows, 0));
  }
}

}  // namespace weft::nn
