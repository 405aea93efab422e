// An input is the files of a tiny run, which is resumed. The state's file comes in three parts, so
// that a change to its record need not keep the record's length and escapes right.

#include <weft/train.h>

#include <cstring>

#include "base/sha256.h"
#include "fuzz/fuzz.h"
#include "support/files.h"
#include "train/learner.h"
#include "train/run_folder.h"
#include "train/run_report.h"

namespace weft::fuzz {
namespace {

enum Part : std::size_t { Record, Metrics, Samples, Table, Data, PartCount };

constexpr const char* kState = "run/checkpoint/state.safetensors";

const Device& cpu() {
  static const Device device = Device::open("cpu", {.threads = 1});
  return device;
}

const test::TempFolder& home() {
  static const test::TempFolder folder;
  return folder;
}

const std::vector<std::string>& data() {
  static const std::vector paths{home().write("a.txt", "abc cab bca abc cab bca abc").string()};
  return paths;
}

std::string seed_after(int steps, TrainSettings settings) {
  settings.layers = settings.heads = 1;
  settings.width = settings.context = 2;
  settings.batch = settings.eval_every = settings.save_every = settings.sample_every = 1;
  settings.steps = 3;
  settings.data = data();
  Trainer trainer(
      cpu(),
      {.out = (home() / "run").string(), .settings = settings, .overwrite = true, .threads = 1});
  for (int step = 0; step < steps; ++step) trainer.step();

  const std::string state = read_file(home() / kState);
  std::uint64_t size = 0;
  std::memcpy(&size, state.data(), sizeof size);
  const Json header = Json::parse(state.substr(sizeof size, size), kState);
  Json table = Json::object();
  for (const Json& tensor : header.members()) {
    if (tensor.key() != "__metadata__") table.add(tensor.key(), tensor);
  }
  return join({header.at("__metadata__").get<std::string>("weft_checkpoint"),
               read_file(home() / "run/metrics.jsonl"), read_file(home() / "run/samples.jsonl"),
               table.dump(), state.substr(sizeof size + size)});
}

std::vector<std::string> seeds() {
  return {seed_after(0, {}),
          seed_after(1, {.precision = Precision::Mixed, .optimizer = TrainOptimizer::Sgd}),
          seed_after(1, {.preset = "modern", .freeze = {{"mlp"}}})};
}

Path write_run(const std::vector<std::string_view>& parts) {
  const std::string_view entries =
      parts[Table].substr(std::min<std::size_t>(parts[Table].size(), 1));
  const std::string header =
      concat(R"({"__metadata__":{"weft_checkpoint":)", Json(parts[Record]).dump(),
             entries == "}" ? "}" : "},", entries);
  const std::uint64_t size = header.size();
  scratch_file(kState, concat(text_of(std::as_bytes(std::span(&size, 1))), header, parts[Data]));
  scratch_file("run/metrics.jsonl", parts[Metrics]);
  scratch_file("run/samples.jsonl", parts[Samples]);
  scratch_file("run/checkpoint/best-1.safetensors", "");
  static const Path tokenizer = [] {
    Tokenizer::characters("abc ").save(home().path().string());
    return home() / "tokenizer.json";
  }();
  scratch_file("run/checkpoint/tokenizer.json", read_file(tokenizer));
  return scratch_folder() / "run";
}

/// A record may ask for a large run as rightly as a command line may, and for any of the user's
/// files.
bool is_tiny_and_local(const train::RunRecord& record) {
  const train::RunSettings& settings = record.settings;
  return !settings.model && !settings.val_data && record.config.layers <= 4 &&
         record.config.parameter_count() < 10000 && settings.batch * settings.context <= 32;
}

void read(std::string_view input) {
  const Path folder = write_run(split(input, PartCount));
  const train::Checkpoint checkpoint = train::open_checkpoint(folder);
  const train::Progress& progress = checkpoint.progress();
  const train::History history(folder, progress.step, progress.step);
  const std::string html = html_of(report_of(folder, checkpoint.record(), progress, history, {}));
  expect(html.find("<script") == std::string::npos, "the report has no script");
  if (!is_tiny_and_local(checkpoint.record())) return;

  const TrainOptions options{
      .out = folder.string(), .settings = {.data = data()}, .resume = true, .threads = 1};
  // A step takes as long as many restorings, so only one input in sixteen gets that far.
  if (sha256(input)[0] == '0') {
    Trainer(cpu(), options).step();
  } else {
    const train::Plan plan = train::make_plan(options, cpu());
    train::Learner(plan, {.micro_batch = 1}, cpu()).prepare(plan, {});
  }
}

const Parser parser("checkpoint", seeds, read);

}  // namespace
}  // namespace weft::fuzz
