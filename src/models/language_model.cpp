#include <weft/language_model.h>

#include "base/fail.h"
#include "formats/hub.h"
#include "models/architecture.h"
#include "models/config_file.h"
#include "models/weights.h"

namespace weft {
namespace {

void require_ids(const Tensor& ids, const ModelConfig& config) {
  require(ids.rank() == 2 && ids.dtype() == DType::I32 && ids.count() > 0,
          "A language model takes i32 ids of shape [batch, tokens], not ", ids.dtype(), ' ',
          ids.shape(), '.');
  require(ids.size(1) <= config.context, "The ", ids.size(1),
          " tokens exceed the model's context of ", config.context, "; pass fewer.");
}

DType dtype_of(const nn::Parameters& parameters) {
  for (const nn::Parameter& parameter : parameters.list()) {
    if (parameter.block_type || parameter.variable.value().dtype() == DType::F16) return DType::F16;
  }
  return parameters.list().front().variable.value().dtype();
}

}  // namespace

struct LanguageModel::Contents {
  ModelConfig config;
  Device device;
  DType dtype;
  nn::Parameters parameters;
  std::unique_ptr<const models::Architecture> architecture;
};

LanguageModel::LanguageModel(const ModelConfig& config, const nn::ParameterSource& source,
                             const Device& device, bool for_training) {
  nn::Parameters parameters(source);
  auto architecture = models::build(config, parameters, for_training);
  parameters.close();
  contents_ = std::make_shared<Contents>(
      Contents{config, device, dtype_of(parameters), parameters, std::move(architecture)});
}

LanguageModel LanguageModel::load(const std::string& source, const Device& device,
                                  const ModelOptions& options) {
  return models::load_model(models::ModelFile::open(resolve_model(source)), device, options);
}

LanguageModel LanguageModel::from_memory(const ModelConfig& config,
                                         std::span<const std::byte> safetensors,
                                         const Device& device, const ModelOptions& options) {
  return models::load_model({config, Safetensors::from_memory(safetensors)}, device, options);
}

LanguageModel LanguageModel::from_memory(std::span<const std::byte> gguf, const Device& device,
                                         const ModelOptions& options) {
  return models::load_model(models::ModelFile(Gguf::from_memory(gguf)), device, options);
}

LanguageModel LanguageModel::random(const ModelConfig& config, std::uint64_t seed,
                                    const Device& device, const ModelOptions& options) {
  models::check_options(options);
  ThreadPool pool(options.quantization ? 0 : 1);
  const nn::ParameterSource draw = nn::random_parameters(seed, device);
  const auto source = [&](const nn::ParameterSpec& spec) -> nn::Weight {
    const models::Encoding held = models::chosen_encoding(spec, config, options, DType::F32);
    if (const auto* dtype = std::get_if<DType>(&held)) return cast(draw(spec).dense(), *dtype);
    return models::random_matrix(spec, std::get<BlockType>(held), seed, device, pool);
  };
  return {config, source, device, options.for_training};
}

void LanguageModel::save(const std::string& folder) const {
  create_folder(folder);
  // The weights go first: if the disk fills, an earlier model in the folder stays whole.
  models::write_parameters(Path(folder) / "model.safetensors", parameters());
  models::write_config(folder, config(), dtype());
}

const ModelConfig& LanguageModel::config() const { return contents_->config; }
const Device& LanguageModel::device() const { return contents_->device; }
DType LanguageModel::dtype() const { return contents_->dtype; }
const nn::Parameters& LanguageModel::parameters() const { return contents_->parameters; }
const models::Architecture& LanguageModel::architecture() const { return *contents_->architecture; }

Tensor LanguageModel::logits(const Tensor& ids) const {
  require_ids(ids, config());
  return architecture().logits(architecture().stream(ids, {}), config().vocabulary);
}

Tensor LanguageModel::loss(const Tensor& ids, const Tensor& targets,
                           const LossOptions& options) const {
  require_ids(ids, config());
  const models::Architecture& network = architecture();
  const Tensor stream =
      network.stream(ids, {.dropout = options.dropout, .recompute = options.recompute});
  return classifier_loss(network.normalize(stream), network.classifier().dense(), targets);
}

}  // namespace weft
