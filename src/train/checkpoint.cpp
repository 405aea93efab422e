#include "train/checkpoint.h"

#include <weft/version.h>

#include <algorithm>
#include <span>
#include <utility>

#include "base/fail.h"
#include "models/config_file.h"
#include "ops/variable_reader.h"
#include "train/history.h"
#include "train/settings.h"
#include "train/trained_model.h"

namespace weft::train {
namespace {

constexpr const char* kHeaderKey = "weft_checkpoint";
constexpr std::int64_t kLatestTime = std::int64_t{1} << 40;

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <class T>
T number_up_to(const Json& json, std::string_view key, T most) {
  const T number = json.get<T>(key);
  if (number < 0 || number > most) json.at(key).reject(concat("from 0 to ", most));
  return number;
}

RunRecord record_from_json(const Json& json, const std::string& source) {
  const Json& hashes = json.at("hashes");
  ModelConfig config = models::config_from_json(json.at("config"), source);
  if (const Json* generation = json.find("generation"))
    models::read_generation(*generation, config);
  models::require_valid(config, source);
  const auto hash = [&](const char* name) { return hashes.get<std::string>(name, ""); };
  return {
      .settings = saved_settings(json.at("settings")),
      .config = config,
      .hashes = {hash("data"), hash("val_data"), hash("tokenizer"), hash("model"), hash("batches")},
      .folder = json.get<std::string>("folder"),
      .device_id = json.at("device").get<std::string>("id"),
      .device_name = json.at("device").get<std::string>("name"),
      .ranks = json.at("device").get<int>("ranks"),
      .began = static_cast<std::time_t>(number_up_to(json, "began", kLatestTime)),
      .takes_all_text = json.get("takes_all_text", true)};
}

Json progress_json(const Progress& progress) {
  return Json::object({{"step", progress.step},
                       {"tokens", progress.tokens},
                       {"seconds", progress.seconds},
                       {"loss", progress.loss ? Json(*progress.loss) : Json()},
                       {"skipped_steps", progress.skipped_steps},
                       {"base", progress.base ? to_json(*progress.base) : Json()},
                       {"evaluation", progress.evaluation ? to_json(*progress.evaluation) : Json()},
                       {"best", progress.best ? to_json(*progress.best) : Json()},
                       {"evaluations_since_best", progress.evaluations_since_best},
                       {"tuning", progress.tuning}});
}

Progress progress_from_json(const Json& json, const RunSettings& settings) {
  const std::int64_t steps = settings.steps;
  Progress progress{.step = number_up_to(json, "step", steps),
                    .seconds = number_up_to<double>(json, "seconds", kLatestTime),
                    .evaluations_since_best = number_up_to(json, "evaluations_since_best", steps),
                    .tuning = json.get<std::string>("tuning")};
  if (const Json* loss = json.find("loss")) progress.loss = loss->as<double>();
  constexpr std::int64_t kMostTokens = std::int64_t{1} << 60;
  const std::int64_t step_tokens = std::min(settings.batch * settings.context, kMostTokens / steps);
  progress.tokens =
      json.find("tokens") ? number_up_to(json, "tokens", kMostTokens) : progress.step * step_tokens;
  if (json.find("skipped_steps")) {
    progress.skipped_steps = number_up_to(json, "skipped_steps", progress.step);
  }
  for (const auto& [key, evaluation] :
       {std::pair{"base", &progress.base}, std::pair{"evaluation", &progress.evaluation},
        std::pair{"best", &progress.best}}) {
    const Json* value = json.find(key);
    if (value == nullptr) continue;
    *evaluation = evaluation_from_json(*value);
    (*evaluation)->step = number_up_to(*value, "step", progress.step);
  }
  return progress;
}

template <class Byte>
std::span<Byte> bytes_of(const SavedVariable::Part& part, DType dtype, std::span<Byte> all) {
  return all.subspan(part.first * size_of(dtype), element_count(part.shape) * size_of(dtype));
}

}  // namespace

Json RunRecord::to_json() const {
  return Json::object(
      {{"settings", train::to_json(as_given(settings))},
       {"device", Json::object({{"id", device_id}, {"name", device_name}, {"ranks", ranks}})},
       {"folder", folder},
       {"began", began},
       {"takes_all_text", takes_all_text},
       {"hashes", Json::object({{"data", hashes.data},
                                {"val_data", or_null(hashes.val_data)},
                                {"tokenizer", or_null(hashes.tokenizer)},
                                {"model", or_null(hashes.model)},
                                {"batches", hashes.batches}})},
       {"config", Json::parse(config.to_json(), "the model's config")},
       {"generation", models::generation_json(config)}});
}

Json run_json(const RunRecord& record) {
  Json json = Json::object({{"version", Checkpoint::kVersion}, {"weft", WEFT_VERSION}});
  const Json members = record.to_json();
  for (const Json& member : members.members()) json.add(member.key(), member);
  return json;
}

void Checkpoint::write(const Path& path, const RunRecord& record, const Progress& progress,
                       const StateLayout& layout) {
  const std::span stored(layout.begin(), progress.step > 0 ? layout.size() : 0);
  std::vector<SafetensorsWriter::Entry> entries;
  for (const auto& [variable, parts] : stored) {
    for (const auto& part : parts)
      entries.push_back({part.name, variable.value().dtype(), part.shape});
  }
  const Json header = run_json(record).add("progress", progress_json(progress));
  SafetensorsWriter writer(path, entries, {{kHeaderKey, header.dump()}});
  ops::VariableReader reader;
  for (const auto& [variable, parts] : stored) {
    const DType dtype = variable.value().dtype();
    const Bytes all = reader.read(variable);
    for (const SavedVariable::Part& part : parts) {
      const Bytes bytes = bytes_of(part, dtype, all);
      if (!part.transposed) {
        writer.write(bytes);
        continue;
      }
      const StoredTensor held{
          part.name, std::string(stored_type_of(dtype)), {part.shape[1], part.shape[0]}, bytes};
      writer.write(held.read(dtype, Orientation::Transposed));
    }
  }
  writer.commit();
}

Checkpoint::Checkpoint(const Path& path) : file_(Safetensors::open(path)) {
  const auto text = file_.metadata().find(kHeaderKey);
  if (text == file_.metadata().end()) {
    fail(ErrorKind::InvalidFile, path, " is not a checkpoint of weft train; start a new run.");
  }
  const Json header = Json::parse(text->second, path.string());
  if (const auto version = header.get<std::int64_t>("version"); version != kVersion) {
    fail(ErrorKind::Unsupported, path, " has format version ", version, ", and this Weft reads ",
         kVersion, "; resume it with a newer Weft.");
  }
  try {
    read_header(header);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::InvalidArgument) throw;
    fail(ErrorKind::InvalidFile, path, " is damaged: ", error.what());
  }
}

void Checkpoint::read_header(const Json& header) {
  record_ = record_from_json(header, file_.source());
  const RunSettings& settings = record_.settings;
  progress_ = progress_from_json(header.at("progress"), settings);
  require(settings.model || !settings.lora, "its adapter has no base; start a new run.");

  // Without a base to check it against, the config alone decides what is allocated.
  std::uint64_t stored = 0;
  for (const StoredTensor& tensor : file_.tensors()) stored += tensor.bytes.size();
  require(progress_.step == 0 || needs_base(settings) ||
              std::cmp_greater_equal(stored / sizeof(float), record_.config.parameter_count()),
          "it is too small for its model; start a new run.");
}

void Checkpoint::restore(const StateLayout& layout) const {
  for (const auto& [variable, parts] : layout) {
    const std::string& first = parts.front().name;
    if (first.starts_with("optimizer.loss_scale.") && !file_.find(first)) continue;
    const Tensor current = variable.value();
    const DType dtype = current.dtype();
    for (const SavedVariable::Part& part : parts) {
      const StoredTensor& stored = file_.at(part.name);
      if (stored.shape == part.shape && stored.holds(dtype)) continue;
      fail(ErrorKind::InvalidFile, part.name, " in ", file_.source(), " is ", stored.type, ' ',
           stored.shape, ", not ", dtype, ' ', part.shape, "; start a new run.");
    }
    std::vector<std::byte> all(current.count() * size_of(dtype));
    for (const SavedVariable::Part& part : parts) {
      const StoredTensor& stored = file_.at(part.name);
      stored.read(dtype, bytes_of(part, dtype, std::span(all)),
                  part.transposed ? Orientation::Transposed : Orientation::AsStored);
      file_.evict(stored.bytes);
    }
    variable.assign(from_bytes(all, current.shape(), dtype, current.device()));
  }
}

}  // namespace weft::train
