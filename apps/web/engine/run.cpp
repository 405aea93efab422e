#include "run.h"

#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "formats/run_layout.h"
#include "host.h"
#include "train/settings.h"

namespace weft::web {
namespace {

TrainOptions options_of(const Json& parameters) {
  const Json& given = parameters.at("settings");
  const Json known = train::to_json(TrainSettings());
  for (const Json& setting : given.members()) {
    bool is_known = false;
    for (const Json& name : known.members()) is_known |= name.key() == setting.key();
    require(is_known, "Training has no setting \"", setting.key(), "\"; check its spelling.");
  }
  return {.out = parameters.get<std::string>("out"),
          .settings = train::settings_from_json(given),
          .cache_folder = parameters.get<std::string>("cache"),
          .notice = notify,
          .progress = [](std::string_view, double) { throw_if_aborted(); }};
}

/// The JSON Lines of a file after its first `read` bytes, to which it adds their length.
std::vector<Json> new_lines(const Path& path, std::int64_t& read) {
  std::ifstream file(path);
  file.seekg(read);
  std::vector<Json> lines;
  for (std::string line; std::getline(file, line); read += std::ssize(line) + 1) {
    lines.push_back(Json::parse(line, path.string()));
  }
  return lines;
}

Json event_of(const Json& line, const char* type, const char* key, const Json& value) {
  return Json::object({{"type", type}, {"step", line.at("step")}, {key, value}});
}

bool is_done(const TrainStatus& status) { return status.end && status.end != TrainEnd::Cancelled; }

}  // namespace

Run::Run(const Json& parameters, Device device)
    : device_(std::move(device)),
      options_(options_of(parameters)),
      trainer_(std::in_place, device_, options_),
      status_(trainer_->status()) {}

Json Run::status() const {
  return Json::object({{"step", status_.step},
                       {"steps", status_.steps},
                       {"tokensPerSecond", status_.tokens_per_second},
                       {"secondsLeft", status_.seconds_left},
                       {"done", is_done(status_)}});
}

void Run::advance() {
  try {
    if (!trainer_) {
      trainer_.emplace(
          device_,
          TrainOptions{.out = options_.out, .resume = true, .cache_folder = options_.cache_folder});
    }
    const bool goes_on = trainer_->step();
    status_ = trainer_->status();
    if (!goes_on) trainer_.reset();
  } catch (...) {
    failure_ = std::current_exception();
    trainer_.reset();
    throw;
  }
}

// One call of the Trainer may end several steps, and only its files have them all.
Json Run::step() {
  if (failure_) std::rethrow_exception(failure_);
  if (!is_done(status_)) advance();
  const Path folder = options_.out;
  Json events = Json::array();
  for (const Json& line : new_lines(folder / kMetricsFile, metrics_read_)) {
    const Json* validation = line.find("val_loss");
    events.push(validation ? event_of(line, "evaluation", "loss", *validation)
                           : event_of(line, "step", "loss", line.at("loss")));
  }
  for (const Json& line : new_lines(folder / kSamplesFile, samples_read_)) {
    events.push(event_of(line, "sample", "text", line.at("text")));
  }
  return events;
}

void Run::save() {
  require(status_.step > 0, "The run has taken no step, so it has no model; let it run first.");
  if (failure_ && !status_.best) std::rethrow_exception(failure_);
  if (!trainer_) return;
  trainer_->cancel();
  advance();
}

}  // namespace weft::web
