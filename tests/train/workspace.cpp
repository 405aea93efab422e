#include "workspace.h"

#include <array>
#include <sstream>

#include "base/arithmetic.h"
#include "formats/token_file.h"
#include "train/run_folder.h"

namespace weft::test {

std::string words(std::size_t bytes, std::uint32_t seed) {
  constexpr std::array kWords = {"warp ", "weft ", "loom ", "shuttle\n", "thread "};
  std::string text;
  for (std::uint32_t i = 0; text.size() < bytes; ++i) text += kWords[hash(seed, i) % kWords.size()];
  return text;
}

std::vector<std::string> drivers() {
  std::vector<std::string> names = full_size_devices();
  std::erase(names, "baseline");
  return names;
}

Workspace::Workspace() : text_(file("words.txt", words(1000))) {}

TrainOptions Workspace::options(std::string_view out) {
  TrainOptions options = resuming(out);
  options.resume = false;
  options.settings = {.layers = 1,
                      .heads = 2,
                      .width = 16,
                      .context = 8,
                      .data = text_,
                      .steps = 20,
                      .batch = 4,
                      .lr = 1e-2,
                      .sample_every = 0};
  return options;
}

TrainOptions Workspace::resuming(std::string_view out) {
  return {.out = (*this / out).string(),
          .resume = true,
          .cache_folder = (*this / ".cache").string(),
          .notice = [this](std::string_view text) { notices_ += std::string(text) + '\n'; }};
}

Paths Workspace::file(std::string_view name, std::string_view contents) const {
  return {write(name, contents).string()};
}

Paths Workspace::token_file(std::string_view name, const std::vector<std::int32_t>& ids) const {
  write_token_file(*this / name, ids);
  return {(*this / name).string()};
}

std::vector<Json> Workspace::metrics(std::string_view key, std::string_view out) const {
  std::istringstream file(read_file(*this / out / "metrics.jsonl"));
  std::vector<Json> lines;
  for (std::string line; std::getline(file, line);) {
    Json record = Json::parse(line, "a metric");
    if (record.find("seconds") != nullptr) record.set("seconds", 0);
    if (record.find(key) != nullptr) lines.push_back(record);
  }
  return lines;
}

std::int64_t Workspace::checkpoint_step(std::string_view out) const {
  return train::open_checkpoint(*this / out).progress().step;
}

bool Workspace::was_told(std::string_view part) const {
  return notices_.find(part) != std::string::npos;
}

TrainStatus train_to_end(const TrainOptions& options, const Device& on) {
  Trainer trainer(on, options);
  while (trainer.step()) {
  }
  return trainer.status();
}

TrainStatus train_until(std::int64_t step, const TrainOptions& options, const Device& on) {
  Trainer trainer(on, options);
  for (std::int64_t done = trainer.status().step; done < step; ++done) trainer.step();
  trainer.cancel();
  EXPECT_FALSE(trainer.step());
  return trainer.status();
}

testing::AssertionResult is_refused(const TrainOptions& options,
                                    std::initializer_list<std::string_view> words, ErrorKind kind) {
  return fails([&] { const Trainer trainer(device(), options); }, kind, words);
}

}  // namespace weft::test
