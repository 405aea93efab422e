#include "train/history.h"

#include <weft/error.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "base/fail.h"
#include "formats/run_layout.h"
#include "train/checkpoint.h"

namespace weft::train {
namespace {

constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();
constexpr std::size_t kLongestLine = 1 << 20;

/// Passes on each line until `take` declines one, and returns the bytes up to the last that it
/// took. A damaged line is passed over, so that it costs none of the later ones.
std::size_t read_lines(const Path& path,
                       const std::function<bool(const Json&, std::int64_t step)>& take) {
  const std::string text = read_file(path);
  std::size_t kept = 0;
  for (std::size_t begin = 0, end = 0; (end = text.find('\n', begin)) != std::string::npos;
       begin = end + 1) {
    const std::string_view line = std::string_view(text).substr(begin, end - begin);
    if (line.size() > kLongestLine || !line.starts_with('{')) continue;
    try {
      const Json json = Json::parse(line, "");
      if (!take(json, json.get<std::uint32_t>("step"))) break;
      kept = end + 1;
    } catch (const Error&) {
      continue;
    }
  }
  return kept;
}

void add_rewards(const std::optional<Rewards>& rewards, std::string_view prefix, Json& line) {
  if (!rewards) return;
  line.add(concat(prefix, "reward_margin"), rewards->margin);
  line.add(concat(prefix, "reward_accuracy"), rewards->accuracy);
}

std::optional<Rewards> rewards_in(const Json& line, std::string_view prefix) {
  const Json* margin = line.find(concat(prefix, "reward_margin"));
  if (!margin) return std::nullopt;
  return Rewards{margin->as<double>(), line.get(concat(prefix, "reward_accuracy"), 0.0)};
}

StepRecord step_from_json(const Json& json) {
  return {.step = json.get<std::int64_t>("step"),
          .loss = json.get("loss", kNotANumber),
          .rate = json.get<double>("lr"),
          .gradient_norm = json.get("grad_norm", kNotANumber),
          .tokens = json.get<std::int64_t>("tokens"),
          .seconds = json.get<double>("seconds"),
          .skipped = json.get("skipped", false),
          .rewards = rewards_in(json, "")};
}

}  // namespace

History::History(const Path& folder, std::int64_t last_step, std::int64_t last_evaluated)
    : folder_(folder) {
  metrics_file().truncate(
      read_lines(folder / kMetricsFile, [&](const Json& line, std::int64_t step) {
        const bool is_evaluation = line.find("val_loss") != nullptr;
        if (step > (is_evaluation ? last_evaluated : last_step)) return false;
        is_evaluation ? evaluations_.push_back(evaluation_from_json(line))
                      : steps_.push_back(step_from_json(line));
        return true;
      }));
  samples_file().truncate(
      read_lines(folder / kSamplesFile, [&](const Json& line, std::int64_t step) {
        if (step > last_step) return false;
        samples_.push_back({step, line.get<std::string>("text")});
        return true;
      }));
}

Appender& History::metrics_file() {
  return metrics_file_ ? *metrics_file_ : metrics_file_.emplace(folder_ / kMetricsFile);
}

Appender& History::samples_file() {
  return samples_file_ ? *samples_file_ : samples_file_.emplace(folder_ / kSamplesFile);
}

void History::close() {
  metrics_file_.reset();
  samples_file_.reset();
}

void History::add(const StepRecord& record) {
  Json line = Json::object({{"step", record.step},
                            {"loss", record.loss},
                            {"lr", record.rate},
                            {"grad_norm", record.gradient_norm},
                            {"tokens", record.tokens},
                            {"seconds", std::round(record.seconds * 1e6) / 1e6}});
  add_rewards(record.rewards, "", line);
  if (record.loss_scale) line.add("loss_scale", *record.loss_scale);
  if (record.skipped) line.add("skipped", true);
  metrics_file().write(line.dump() + '\n');
  steps_.push_back(record);
}

void History::add(const Evaluation& evaluation) {
  metrics_file().write(to_json(evaluation).dump() + '\n');
  evaluations_.push_back(evaluation);
}

void History::add(const TrainSample& sample) {
  samples_file().write(Json::object({{"step", sample.step}, {"text", sample.text}}).dump() + '\n');
  samples_.push_back(sample);
}

void History::sync() {
  metrics_file().sync();
  samples_file().sync();
}

void History::complete(Progress& progress) const {
  if (!progress.base && !evaluations_.empty() && evaluations_.front().step == 0) {
    progress.base = evaluations_.front();
  }
  if (!steps_.empty() && steps_.front().step == 1) progress.first_loss = steps_.front().loss;
  const std::int64_t logged = std::ranges::count(steps_, true, &StepRecord::skipped);
  progress.skipped_steps = std::clamp(logged, progress.skipped_steps, progress.step);
}

Json to_json(const Evaluation& evaluation) {
  const std::optional<double>& bits = evaluation.bits_per_byte;
  Json json = Json::object({{"step", evaluation.step},
                            {"val_loss", evaluation.loss},
                            {"val_bits_per_byte", bits ? Json(*bits) : Json()}});
  add_rewards(evaluation.rewards, "val_", json);
  return json;
}

Evaluation evaluation_from_json(const Json& json) {
  Evaluation evaluation{json.get<std::int64_t>("step"), json.get<double>("val_loss")};
  if (const Json* bits = json.find("val_bits_per_byte")) {
    evaluation.bits_per_byte = bits->as<double>();
  }
  evaluation.rewards = rewards_in(json, "val_");
  return evaluation;
}

}  // namespace weft::train
