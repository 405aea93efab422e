#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <random>
#include <sstream>
#include <thread>

#include "base/fail.h"
#include "formats/run_layout.h"
#include "formats/safetensors.h"
#include "program.h"
#include "train/run_folder.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;
using std::chrono::microseconds;

constexpr int kSteps = 13;

/// All below `folder`, which a run may be changing.
Names names_in(const Path& folder) {
  Names names;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().lexically_relative(folder).string());
  }
  std::ranges::sort(names);
  return names;
}

std::int64_t drafts_in(const Path& folder) {
  return std::ranges::count_if(names_in(folder),
                               [](const std::string& name) { return name.ends_with(".tmp"); });
}

std::string metrics_of(const Path& run) {
  return is_file(run / kMetricsFile) ? read_file(run / kMetricsFile) : "";
}

bool has_ended(int process) {
  siginfo_t info{};
  return ::waitid(P_PID, process, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

/// Kills the run `delay` after its folder has changed so many times. Unlike a time alone, that
/// spreads the kills over the run however fast the machine is.
RunOptions killed_after(const Path& run, unsigned changes, microseconds delay) {
  return {.meanwhile = [=](int process) {
    const auto look = [&] { return std::pair(names_in(run), metrics_of(run)); };
    auto seen = look();
    for (unsigned left = changes; left > 0 && !has_ended(process);) {
      std::this_thread::sleep_for(microseconds(200));
      if (const auto now = look(); std::exchange(seen, now) != now) --left;
    }
    std::this_thread::sleep_for(delay);
    ::kill(process, SIGKILL);
  }};
}

/// What a run leaves, as text that holds all its bits but those of the clock.
std::string result_of(const Path& run) {
  std::string result;
  for (const std::string& name : names_in(run)) {
    result += name + '\n';
    const bool has_times = name == kRunFile || name == kReportFile || name == kMetricsFile ||
                           name.ends_with(kStateFile);
    if (is_file(run / name) && !has_times) result += read_file(run / name);
  }
  std::istringstream metrics(metrics_of(run));
  for (std::string line; std::getline(metrics, line);) {
    result += Json::parse(line, "a metric").set("seconds", 0).dump();
  }
  const auto state = Safetensors::open(run / kCheckpointFolder / kStateFile);
  for (const StoredTensor& tensor : state.tensors())
    result += concat(tensor.name, text_of(tensor.bytes));
  Json header = Json::parse(state.metadata().at("weft_checkpoint"), "the checkpoint");
  header.set("progress", Json(header.at("progress")).set("seconds", 0)).set("began", 0);
  return result + header.dump();
}

TEST(Kills, AtRandomMomentsLoseNothing) {
  const TempFolder folder;
  const Path run = folder / "run";
  const Path text =
      folder.write("text.txt", "the quick brown fox jumps over the lazy dog, twice over");
  Arguments begin{"train",      "--data",  text.string(), "--out",
                  run.string(), "--steps", concat(kSteps)};
  std::istringstream flags(
      "--device cpu --threads 1 --layers 1 --heads 1 --width 8 --context 8 --batch 3 --micro-batch "
      "2 "
      "--dropout 0.1 --lr 0.1 --eval-every 3 --save-every 1 --sample-every 0");
  for (std::string word; flags >> word;) begin.push_back(word);
  const Arguments resume{"train", "--out", run.string(), "--resume", "--threads", "1"};
  ASSERT_EQ(run_weft(begin).status, 0);
  const std::string expected = result_of(run);
  fs::remove_all(run);

  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int kills = 0;
  int unbegun = 0;  // With a folder, and no checkpoint in it yet.
  int mid_run = 0;
  int mid_save = 0;
  int runs = 0;
  const auto is_enough = [&] {
    return kills >= 100 && unbegun >= 2 && mid_run >= 30 && mid_save >= 20;
  };
  for (int starts = 0; !is_enough() || is_folder(run); ++starts) {
    ASSERT_LT(starts, 500) << kills << " kills: " << unbegun << ", " << mid_run << ", " << mid_save;
    const bool has_begun = holds_run(run);
    const unsigned changes = random() % (has_begun ? 32 : 12);
    const microseconds delay(random() % 2 == 0 ? 0 : random() % 3000);
    const Outcome outcome = run_weft(
        has_begun ? resume : begin, is_enough() ? RunOptions() : killed_after(run, changes, delay));
    if (outcome.status == 0) {
      ASSERT_TRUE(result_of(run) == expected) << "after " << kills << " kills:\n"
                                              << metrics_of(run);
      fs::remove_all(run);
      ++runs;
      continue;
    }
    ASSERT_EQ(outcome.status, 128 + SIGKILL) << outcome.err;
    ASSERT_TRUE(holds_run(run) || !has_begun);
    ASSERT_LE(drafts_in(run), 2);  // The first checkpoint's folder may hold one.
    ++kills;
    if (!holds_run(run)) {
      unbegun += is_folder(run) ? 1 : 0;
    } else if (const auto step = train::open_checkpoint(run).progress().step;
               step > 0 && step < kSteps) {
      ++mid_run;
      mid_save += drafts_in(run) > 0 ? 1 : 0;
    }
  }
  RecordProperty("kills",
                 concat(kills, " in ", runs, " runs: ", unbegun, " before the first checkpoint, ",
                        mid_run, " mid-run, of which ", mid_save, " mid-save"));
}

}  // namespace
}  // namespace weft::test
