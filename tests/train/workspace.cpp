#include "workspace.h"

#include <algorithm>
#include <array>
#include <barrier>
#include <future>
#include <sstream>

#include "base/arithmetic.h"
#include "base/task.h"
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

void run_ranks(int count, const TrainOptions& options,
               const std::function<void(TrainOptions&)>& work) {
  std::vector<std::span<float>> offered(count);
  std::barrier meeting(count);
  std::vector<std::future<void>> ranks;
  for (int index = 0; index < count; ++index) {
    const auto all_reduce = [&, index](std::span<float> values) {
      offered[index] = values;
      meeting.arrive_and_wait();
      std::vector<float> sums(values.size());
      for (const std::span<float> other : offered) {
        std::ranges::transform(sums, other, sums.begin(), std::plus());
      }
      meeting.arrive_and_wait();
      std::ranges::copy(sums, values.begin());
    };
    TrainOptions own = options;
    own.ranks = {index, count, all_reduce};
    if (index > 0) own.notice = {};
    ranks.push_back(start_task([&, own]() mutable { work(own); }));
  }
  for (std::future<void>& rank : ranks) rank.get();
}

testing::AssertionResult is_refused(const TrainOptions& options,
                                    std::initializer_list<std::string_view> words, ErrorKind kind) {
  return fails([&] { const Trainer trainer(device(), options); }, kind, words);
}

}  // namespace weft::test
