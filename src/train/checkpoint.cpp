#include "train/checkpoint.h"

#include "base/fail.h"
#include "models/config_file.h"
#include "ops/variable_reader.h"
#include "train/history.h"
#include "train/settings.h"
#include "train/trainee.h"

namespace weft::train {
namespace {

constexpr const char* kHeaderKey = "weft_checkpoint";
constexpr const char* kModelPrefix = "model.";
constexpr const char* kStatePrefix = "optimizer.";

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

/// One for each variable that trains. Joined parameters go by the name of their first.
std::vector<nn::Parameter> trained(const LanguageModel& model) {
  std::vector<nn::Parameter> parameters = model.parameters().list();
  std::erase_if(parameters, [](const nn::Parameter& parameter) {
    return parameter.frozen || parameter.first_row > 0;
  });
  return parameters;
}

RunRecord record_from_json(const Json& json) {
  const Json& hashes = json.at("hashes");
  ModelConfig config = ModelConfig::from_json(json.at("config").dump());
  if (const Json* generation = json.find("generation"))
    models::read_generation(*generation, config);
  const auto hash = [&](const char* name) { return hashes.get<std::string>(name, ""); };
  return {.settings = settings_from_json(json.at("settings")),
          .config = config,
          .hashes = {hash("data"), hash("val_data"), hash("tokenizer"), hash("model")},
          .device_id = json.at("device").get<std::string>("id"),
          .device_name = json.at("device").get<std::string>("name"),
          .began = json.get<std::time_t>("began", 0)};
}

Json progress_json(const Progress& progress) {
  return Json::object({{"step", progress.step},
                       {"seconds", progress.seconds},
                       {"loss", progress.loss ? Json(*progress.loss) : Json()},
                       {"evaluation", progress.evaluation ? to_json(*progress.evaluation) : Json()},
                       {"best", progress.best ? to_json(*progress.best) : Json()},
                       {"evaluations_since_best", progress.evaluations_since_best},
                       {"tuning", progress.tuning}});
}

Progress progress_from_json(const Json& json) {
  Progress progress{.step = json.get<std::uint32_t>("step"),
                    .seconds = json.get<double>("seconds"),
                    .evaluations_since_best = json.get<std::uint32_t>("evaluations_since_best"),
                    .tuning = json.get<std::string>("tuning")};
  if (const Json* loss = json.find("loss")) progress.loss = loss->as<double>();
  if (const Json* last = json.find("evaluation")) progress.evaluation = evaluation_from_json(*last);
  if (const Json* best = json.find("best")) progress.best = evaluation_from_json(*best);
  return progress;
}

}  // namespace

Json RunRecord::to_json() const {
  return Json::object({{"settings", train::to_json(settings)},
                       {"device", Json::object({{"id", device_id}, {"name", device_name}})},
                       {"began", began},
                       {"hashes", Json::object({{"data", hashes.data},
                                                {"val_data", or_null(hashes.val_data)},
                                                {"tokenizer", or_null(hashes.tokenizer)},
                                                {"model", or_null(hashes.model)}})},
                       {"config", Json::parse(config.to_json(), "the model's config")},
                       {"generation", models::generation_json(config)}});
}

void Checkpoint::write(const Path& path, const RunRecord& record, const Progress& progress,
                       const LanguageModel& model, const optim::State& state) {
  std::vector<SafetensorsWriter::Entry> entries;
  std::vector<Variable> variables;
  const auto add = [&](const std::string& name, const Variable& variable) {
    const Tensor value = variable.value();
    entries.push_back({name, value.dtype(), value.shape()});
    variables.push_back(variable);
  };
  if (progress.step > 0) {
    for (const nn::Parameter& parameter : trained(model)) {
      add(kModelPrefix + parameter.spec.name, parameter.variable);
    }
    for (const auto& [name, variable] : state) add(kStatePrefix + name, variable);
  }

  const Json header = Json::object(
      {{"version", kVersion}, {"run", record.to_json()}, {"progress", progress_json(progress)}});
  SafetensorsWriter writer(path, entries, {{kHeaderKey, header.dump()}});
  ops::VariableReader reader;
  for (const Variable& variable : variables) writer.write(reader.read(variable));
  writer.commit();
}

Checkpoint::Checkpoint(const Path& path) : file_(Safetensors::open(path)) {
  const auto text = file_.metadata().find(kHeaderKey);
  if (text == file_.metadata().end()) {
    fail(ErrorKind::InvalidFile, path, " is not a checkpoint of weft train; start a new run.");
  }
  const Json header = Json::parse(text->second, path.string());
  if (const int version = header.get<int>("version"); version != kVersion) {
    fail(ErrorKind::Unsupported, path, " has format version ", version, ", and this Weft reads ",
         kVersion, "; resume with the Weft that wrote it.");
  }
  record_ = record_from_json(header.at("run"));
  progress_ = progress_from_json(header.at("progress"));

  std::uint64_t stored = 0;
  for (const StoredTensor& tensor : file_.tensors()) stored += tensor.bytes.size();
  if (progress_.step > 0 && trains_everything(record_.settings) &&
      stored < record_.config.parameter_count() * sizeof(float)) {
    fail(ErrorKind::InvalidFile, path, " is too small for its model; start a new run.");
  }
}

void Checkpoint::restore(const LanguageModel& model) const {
  for (const nn::Parameter& parameter : trained(model)) {
    restore(kModelPrefix + parameter.spec.name, parameter.variable);
  }
}

void Checkpoint::restore(const optim::State& state) const {
  for (const auto& [name, variable] : state) restore(kStatePrefix + name, variable);
}

void Checkpoint::restore(const std::string& name, const Variable& variable) const {
  const StoredTensor& stored = file_.at(name);
  const Tensor current = variable.value();
  if (stored.shape != current.shape() || !stored.holds(current.dtype())) {
    fail(ErrorKind::InvalidFile, name, " in ", file_.source(), " is ", stored.type, ' ',
         stored.shape, ", not ", current.dtype(), ' ', current.shape(), "; start a new run.");
  }
  variable.assign(from_bytes(stored.bytes, stored.shape, current.dtype(), current.device()));
}

}  // namespace weft::train
