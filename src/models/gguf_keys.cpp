#include "models/gguf_keys.h"

#include "formats/diagnose.h"
#include "models/limits.h"

namespace weft::models {

std::optional<bool> GgufKeys::flag(std::string_view name) const {
  return file_.metadata().flag(key(name));
}

std::optional<std::int64_t> GgufKeys::integer(std::string_view name) const {
  return file_.metadata().integer(key(name));
}

std::optional<double> GgufKeys::number(std::string_view name) const {
  return file_.metadata().number(key(name));
}

std::optional<std::string> GgufKeys::text(std::string_view name) const {
  return file_.metadata().text(key(name));
}

void GgufKeys::require_key(std::string_view name) const {
  if (has(name)) return;
  fail(ErrorKind::InvalidFile, file_.source(), " has no ", key(name),
       "; use a GGUF file that holds a whole model.");
}

std::int64_t GgufKeys::needed_integer(std::string_view name) const {
  require_key(name);
  return integer(name).value();
}

double GgufKeys::needed_number(std::string_view name) const {
  require_key(name);
  return number(name).value();
}

std::vector<std::int64_t> GgufKeys::per_layer(std::string_view name, std::int64_t layers) const {
  std::vector<std::int64_t> values = file_.metadata().integers(key(name));
  if (values.empty()) return values;
  require_at_most(limits::kLayers, std::max<std::int64_t>(layers, 0), file_.source(), "layers");
  if (layers < 1 || (values.size() > 1 && std::ssize(values) < layers)) {
    refuse_damaged(file_.source(), key(name), " has ", values.size(), " values for ", layers,
                   " layers");
  }
  values.resize(layers, values.front());
  return values;
}

std::vector<float> GgufKeys::table(std::string_view tensor) const {
  const StoredTensor* stored = file_.find(tensor);
  if (!stored) return {};
  if (stored->type != "F32") refuse_damaged(file_.source(), stored->name, " is not F32");
  const std::int64_t count = element_count(stored->shape);
  require_at_most(limits::kHeadSize / 2, count, file_.source(), "RoPE frequencies");
  std::vector<float> values(count);
  stored->read(DType::F32, std::as_writable_bytes(std::span(values)));
  return values;
}

void GgufKeys::refuse(std::string_view name, std::string_view supported) const {
  fail(ErrorKind::Unsupported, file_.source(), " sets ", key(name), " to ",
       file_.metadata().describe(key(name)),
       ", which Weft does not support; use a model where it is ", supported, '.');
}

void GgufKeys::require_only(std::string_view name, std::int64_t value) const {
  if (integer(name).value_or(value) != value) refuse(name, concat(value));
}

void refuse_to_write(std::string_view what) {
  fail(ErrorKind::Unsupported, "GGUF cannot describe ", what, "; keep this model as a folder.");
}

}  // namespace weft::models
