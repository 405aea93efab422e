#include <weft/language_model.h>
#include <weft/transforms.h>

#include <algorithm>
#include <utility>

#include "base/encoding.h"
#include "base/fail.h"
#include "formats/adapter_folder.h"
#include "formats/hub.h"
#include "models/adapter.h"
#include "models/adapter_stack.h"
#include "models/architecture.h"
#include "models/config_file.h"
#include "models/file_plan.h"
#include "models/fresh_adapter.h"
#include "models/origin.h"
#include "models/precision.h"
#include "models/weights.h"
#include "nn/low_rank.h"
#include "nn/parameter_file.h"

namespace weft {
namespace {

void require_ids(const Tensor& ids, const ModelConfig& config) {
  require(ids.rank() == 2 && ids.dtype() == DType::I32 && ids.count() > 0,
          "A language model takes i32 ids of shape [batch, tokens], not ", ids.dtype(), ' ',
          ids.shape(), '.');
  require(ids.size(1) <= config.context, "The ", ids.size(1),
          " tokens exceed the model's context of ", config.context, "; pass fewer.");
}

void require_like_ids(const Tensor& x, std::string_view name, const Tensor& ids) {
  if (!x.defined()) return;
  require(x.dtype() == DType::I32 && x.shape() == ids.shape(), "The ", name,
          " must be i32 in the shape of the ids, ", ids.shape(), ", not ", x.dtype(), ' ',
          x.shape(), '.');
}

DType dtype_of(const nn::Parameters& parameters) {
  std::vector<models::Encoding> held;
  for (const nn::Parameter& parameter : parameters.list()) {
    held.push_back(parameter.block_type ? models::Encoding(*parameter.block_type)
                                        : parameter.variable.value().dtype());
  }
  return models::model_dtype(held);
}

/// The thread's precision, as a model of this `dtype` takes it.
PrecisionScope scope_for(DType dtype) {
  return PrecisionScope(models::precision_for(dtype, PrecisionScope::current()));
}

/// The normalised stream of the tokens that count, and their targets.
std::pair<Tensor, Tensor> counted_stream(const LanguageModel& model, const Tensor& ids,
                                         const Tensor& targets, const LossOptions& options) {
  require_ids(ids, model.config());
  require_like_ids(options.sequence_ids, "sequence ids", ids);
  require_like_ids(options.positions, "positions", ids);
  const models::Architecture& network = model.architecture();
  Tensor stream = network.stream(ids, {.dropout = options.dropout,
                                       .recompute = options.recompute,
                                       .sequence_ids = options.sequence_ids,
                                       .packed_positions = options.positions});
  Tensor wanted = targets;
  if (const Tensor& counted = options.counted; counted.defined()) {
    require(counted.rank() == 1 && counted.dtype() == DType::I32,
            "The counted tokens must be i32 [N], not ", counted.dtype(), ' ', counted.shape(), '.');
    require_like_ids(targets, "targets", ids);
    stream = take_rows(reshape(stream, {ids.count(), -1}), counted);
    wanted = where(counted < 0, -1, flatten(take_rows(reshape(targets, {-1, 1}), counted)));
  }
  return {network.normalize(stream), wanted};
}

nn::Dropout adapter_dropout(const LanguageModel& model, const LossOptions& options) {
  const std::optional<nn::LoraConfig>& lora = model.parameters().lora();
  return lora && options.adapter_key.defined() ? nn::Dropout{lora->dropout, options.adapter_key}
                                               : nn::Dropout();
}

}  // namespace

struct LanguageModel::Contents {
  ModelConfig config;
  Device device;
  DType dtype;
  nn::Parameters parameters;
  std::shared_ptr<const models::Architecture> architecture;
  bool for_training = false;
  std::string name{};    ///< By which `load` finds the base again, if it came from there.
  std::string origin{};  ///< As `models::origin_in` gives it.

  [[nodiscard]] static std::shared_ptr<Contents> loaded(const models::ModelFile& file,
                                                        const Device& device,
                                                        const ModelOptions& options) {
    auto result = std::make_shared<Contents>(*models::load_model(file, device, options).contents_);
    if (result->dtype == DType::F16 && !options.dtype) result->dtype = models::model_dtype(file);
    if (file.gguf()) result->origin = models::origin_in(file.gguf()->metadata());
    return result;
  }

  /// The network built again around the same weights, with the matrices of an adapter.
  [[nodiscard]] std::shared_ptr<const Contents> adapted(nn::LoraConfig lora,
                                                        nn::ParameterSource source) const {
    const auto result = std::make_shared<Contents>(*this);
    result->config.vocabulary += lora.added_tokens;
    result->parameters = parameters.adapted(std::move(lora), std::move(source));
    result->architecture = models::build(config, result->parameters, for_training);
    result->parameters.close();
    return result;
  }

  [[nodiscard]] std::shared_ptr<const Contents> adapted(const models::Adapter& adapter) const {
    adapter.require_fit(config);
    nn::LoraConfig lora = adapter.config_for(config);
    if (!name.empty()) lora.base = name;
    return adapted(lora, [&](const nn::ParameterSpec& spec) { return adapter.read(spec, device); });
  }

  /// The same for an adapter that has not been checked against the model's file.
  [[nodiscard]] std::shared_ptr<const Contents> checked_and_adapted(
      const models::Adapter& adapter) const {
    auto result = adapted(adapter);
    adapter.require_base(result->parameters, config);
    return result;
  }
};

LanguageModel::LanguageModel(std::shared_ptr<const Contents> contents)
    : contents_(std::move(contents)) {}

LanguageModel::LanguageModel(const ModelConfig& config, const nn::ParameterSource& source,
                             const Device& device, bool for_training) {
  nn::Parameters parameters(source);
  auto architecture = models::build(config, parameters, for_training);
  parameters.close();
  contents_ = std::make_shared<Contents>(Contents{config, device, dtype_of(parameters), parameters,
                                                  std::move(architecture), for_training});
}

LanguageModel LanguageModel::load(const std::string& source, const Device& device,
                                  const ModelOptions& options) {
  const auto paths = models::ModelPaths::resolve(source, options.adapter);
  const auto file = models::ModelFile::open(paths.base);
  ModelOptions held = options;
  std::optional<models::Adapter> adapter;
  if (paths.adapter) {
    adapter = models::Adapter::open(*paths.adapter, file.config());
    adapter->require_base(file);  // Before the slow part.
    held.adapter.clear();
    held.for_training = false;
  }
  const auto base = Contents::loaded(file, device, held);
  base->name = lasting_name(paths.base.string());
  return LanguageModel(adapter ? base->adapted(*adapter) : base);
}

LanguageModel LanguageModel::from_memory(const ModelConfig& config,
                                         std::span<const std::byte> safetensors,
                                         const Device& device, const ModelOptions& options) {
  return LanguageModel(
      Contents::loaded({config, Safetensors::from_memory(safetensors)}, device, options));
}

LanguageModel LanguageModel::from_memory(std::span<const std::byte> gguf, const Device& device,
                                         const ModelOptions& options) {
  return LanguageModel(
      Contents::loaded(models::ModelFile(Gguf::from_memory(gguf)), device, options));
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

LanguageModel LanguageModel::with_lora(const nn::LoraConfig& config, std::uint64_t seed) const {
  nn::LoraConfig lora = models::settled_for(config, contents_->config);
  lora.base = config.base.empty() ? contents_->name : lasting_name(config.base);
  return LanguageModel(contents_->adapted(lora, models::fresh_adapter(lora, *this, seed)));
}

LanguageModel LanguageModel::with_adapter(const std::string& source) const {
  return LanguageModel(contents_->checked_and_adapted(
      models::Adapter::open(resolve_model(source, {.files = ModelFiles::Adapter}), config())));
}

LanguageModel LanguageModel::with_adapter(std::string_view config,
                                          std::span<const std::byte> safetensors) const {
  return LanguageModel(contents_->checked_and_adapted(
      {Json::parse(to_utf8(std::string(config), kAdapterConfig), kAdapterConfig),
       Safetensors::from_memory(safetensors, kAdapterWeights), "memory"}));
}

LanguageModel LanguageModel::with_all(std::span<const LanguageModel> adapted) const {
  const models::AdapterStack stack(*this, adapted);
  return LanguageModel(contents_->adapted(
      stack.config(), [&](const nn::ParameterSpec& spec) { return stack.read(spec); }));
}

void LanguageModel::save(const std::string& folder) const {
  create_folder(folder);
  if (parameters().lora()) {
    models::write_adapter(folder, parameters(), config(), contents_->origin);
    return;
  }
  // The weights go first: if the disk fills, an earlier model in the folder stays whole.
  const bool is_f16 = std::ranges::any_of(parameters().list(), [](const nn::Parameter& own) {
    return own.block_type || own.variable.value().dtype() == DType::F16;
  });
  Metadata marks;
  if (is_f16 && dtype() == DType::BF16) marks[models::marks::kDecoded] = "true";
  const auto type_of = [&](const nn::ParameterSpec& spec) {
    return nn::saved_type(parameters().at(spec.name), DType::F32);
  };
  ops::VariableReader reader;
  const auto read = [&](const nn::ParameterSpec& spec, const models::Encoding& encoding,
                        const nn::ColumnOrder&) {
    const Bytes bytes =
        nn::saved_bytes(parameters().at(spec.name), std::get<DType>(encoding), reader);
    return models::HostTensor({spec.name, models::stored_type_of(encoding), spec.shape, bytes});
  };
  ThreadPool pool(1);
  models::write_safetensors(Path(folder) / "model.safetensors",
                            models::plan_file(config(), models::FileFormat::Folder, type_of), read,
                            marks, pool);
  models::write_config(folder, config(), is_f16 ? DType::F16 : dtype());
  models::remove_adapter(folder);
}

const ModelConfig& LanguageModel::config() const { return contents_->config; }
const Device& LanguageModel::device() const { return contents_->device; }
DType LanguageModel::dtype() const { return contents_->dtype; }
const nn::Parameters& LanguageModel::parameters() const { return contents_->parameters; }
const models::Architecture& LanguageModel::architecture() const { return *contents_->architecture; }

Tensor LanguageModel::logits(const Tensor& ids) const {
  require_ids(ids, config());
  const PrecisionScope scope = scope_for(dtype());
  return architecture().logits(architecture().stream(ids, {}), config().vocabulary);
}

Tensor LanguageModel::loss(const Tensor& ids, const Tensor& targets,
                           const LossOptions& options) const {
  const PrecisionScope scope = scope_for(dtype());
  const nn::AdapterDropout dropout(adapter_dropout(*this, options));
  const auto [stream, wanted] = counted_stream(*this, ids, targets, options);
  return architecture().classifier().loss(stream, wanted);
}

Tensor LanguageModel::token_losses(const Tensor& ids, const Tensor& targets,
                                   const LossOptions& options) const {
  const PrecisionScope scope = scope_for(dtype());
  const nn::AdapterDropout dropout(adapter_dropout(*this, options));
  const auto [stream, wanted] = counted_stream(*this, ids, targets, options);
  return architecture().classifier().losses(stream, wanted);
}

Activations LanguageModel::look_inside(const Tensor& ids) const {
  require_ids(ids, config());
  const PrecisionScope scope = scope_for(dtype());
  Activations activations;
  const Tensor last = architecture().stream(ids, {.activations = &activations});
  activations.hidden.push_back(last);
  activations.normalized = architecture().normalize(last);
  return activations;
}

Tensor LanguageModel::logits_from_hidden(const Tensor& hidden) const {
  require(hidden.rank() >= 1 && hidden.size(-1) == config().width && is_floating(hidden.dtype()),
          "This model's hidden states are floats [..., ", config().width, "], not ", hidden.dtype(),
          ' ', hidden.shape(), '.');
  const PrecisionScope scope = scope_for(dtype());
  return architecture().logits(hidden, config().vocabulary);
}

}  // namespace weft
