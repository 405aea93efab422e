#include "train/process_group.h"

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/sha256.h"

namespace weft::train {

ProcessGroup::ProcessGroup(Ranks ranks) : ranks_(std::move(ranks)) {
  require(ranks_.index >= 0 && ranks_.index < ranks_.count, "There is no rank ", ranks_.index,
          " among ", ranks_.count, "; ranks count from 0.");
  require(ranks_.count == 1 || ranks_.all_reduce, "Several ranks need an all_reduce function.");
  if (ranks_.count == 1) ranks_.all_reduce = {};
}

ProcessGroup::Rows ProcessGroup::share(std::int64_t rows) const {
  return {rows * ranks_.index / ranks_.count, rows * (ranks_.index + 1) / ranks_.count};
}

void ProcessGroup::meet() const { static_cast<void>(sum(0)); }

double ProcessGroup::sum(double value) const {
  if (size() == 1) return value;
  auto narrow = static_cast<float>(value);
  ranks_.all_reduce({&narrow, 1});
  return narrow;
}

// A sum in which all ranks but the first give zero is a broadcast.
ProcessGroup::Message ProcessGroup::exchange(const Message& own) const {
  if (size() == 1) return own;
  const auto if_leading = [&](auto value) {
    return leads() ? static_cast<float>(static_cast<int>(value)) : 0.0F;
  };
  std::array values{if_leading(own.order), if_leading(own.end), own.cancel ? 1.0F : 0.0F};
  ranks_.all_reduce(values);
  return {static_cast<Order>(static_cast<int>(values[0])),
          static_cast<TrainEnd>(static_cast<int>(values[1])), values[2] > 0};
}

void ProcessGroup::require_agreement(std::string_view description) const {
  if (size() == 1) return;
  const std::string hash = sha256(description);
  const std::vector<float> own(hash.begin(), hash.end());
  std::vector<float> first = leads() ? own : std::vector<float>(own.size());
  ranks_.all_reduce(first);
  require(sum(first == own ? 0 : 1) == 0,
          "The ranks differ in their settings, data, model or checkpoint; give all the same flags ",
          "and files, and name a `precision` if their devices differ.");
}

}  // namespace weft::train
