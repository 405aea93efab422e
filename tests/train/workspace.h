#pragma once

#include <weft/train.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {

using Paths = std::vector<std::string>;

/// About `bytes` of short words in a random order, of which a tiny model can learn the spelling.
[[nodiscard]] std::string words(std::size_t bytes, std::uint32_t seed = 0);

/// One test device for each driver.
[[nodiscard]] std::vector<std::string> drivers();

/// A folder with some text, and a tiny run on it.
class Workspace : public TempFolder {
 public:
  Workspace();

  /// 20 steps of 4 × 8 characters for 1 layer of width 16, into the subfolder `out`.
  [[nodiscard]] TrainOptions options(std::string_view out = "run");
  [[nodiscard]] TrainOptions resuming(std::string_view out = "run");

  [[nodiscard]] Paths file(std::string_view name, std::string_view contents) const;
  [[nodiscard]] Paths token_file(std::string_view name, const std::vector<std::int32_t>& ids) const;

  /// The lines of a run's `metrics.jsonl` that have `key`, with their `seconds` zeroed.
  [[nodiscard]] std::vector<Json> metrics(std::string_view key, std::string_view out = "run") const;
  [[nodiscard]] std::int64_t checkpoint_step(std::string_view out = "run") const;
  [[nodiscard]] bool was_told(std::string_view part) const;

 private:
  Paths text_;
  std::string notices_;
};

TrainStatus train_to_end(const TrainOptions& options, const Device& on = device());
/// Cancels the run so that it saves and ends after `step`.
TrainStatus train_until(std::int64_t step, const TrainOptions& options,
                        const Device& on = device());

/// Runs `work` for each of `count` ranks at once, as threads, each with the options that place it.
void run_ranks(int count, const TrainOptions& options,
               const std::function<void(TrainOptions&)>& work);

/// Succeeds if the run is refused before its first step, with all of `words`.
[[nodiscard]] testing::AssertionResult is_refused(const TrainOptions& options,
                                                  std::initializer_list<std::string_view> words,
                                                  ErrorKind kind = ErrorKind::InvalidArgument);

}  // namespace weft::test
