#include "gpu/trial.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>

namespace weft::gpu {
namespace {

/// Operands that a real program streams must not stay in the cache, so the runs take turns on
/// copies of them that are together larger than any cache.
constexpr std::uint64_t kBeyondCaches = std::uint64_t{192} << 20U;
constexpr std::uint64_t kMostCopies = 48;

void write_inputs(const Workbench& bench, const std::vector<Choice::Input>& inputs,
                  const compiler::Slots& slots) {
  std::map<compiler::Slot, std::vector<std::int32_t>> contents;
  for (const auto& [view, values] : inputs) {
    std::vector<std::int32_t>& words = contents[view.slot];
    words.resize(slots.bytes(view.slot) / sizeof(std::int32_t));
    for (std::int64_t i = 0; i < view.count(); ++i) {
      words[extent_of(view, i, i + 1).begin / sizeof(std::int32_t)] = values[i];
    }
  }
  for (const auto& [slot, words] : contents) bench.write(slot, std::as_bytes(std::span(words)));
}

}  // namespace

Trial::Trial(const Choice& choice, const std::vector<const Variant*>& variants,
             const Capabilities& device, const std::optional<TileLayout>& layout,
             compiler::Slots& slots)
    : problem_(choice.problem), kind_(choice.kind), streams_(choice.streams) {
  if (choice.typical_inputs) inputs_ = choice.typical_inputs();
  for (const Variant* variant : variants) {
    Lowering lowering(device, layout, slots, {});
    lowering.add(*variant);
    timings_.push_back({variant->name, variant->method, std::numeric_limits<double>::max()});
    const runtime::Kernels& own = kernels_.emplace_back(lowering.take_kernels());
    all_kernels_.insert(all_kernels_.end(), own.begin(), own.end());
  }
}

// A card's clocks can rise fivefold at any moment. So the variants take turns, and a round in which
// one has sped up is never the last.
std::vector<Tuner::Timing> Trial::time(Driver& driver, Linker& linker, const Capabilities& device,
                                       const compiler::Slots& slots, std::uint64_t room,
                                       bool is_idle) const {
  constexpr int kRounds = 4;
  constexpr int kMostRounds = 10;
  constexpr double kEnoughSeconds = 0.25;
  const std::uint64_t bytes = Workbench::bytes(slots, all_kernels_);
  const auto copies = static_cast<int>(
      streams_ ? std::min({ceil_div(kBeyondCaches, bytes), kMostCopies, room / bytes}) : 1);
  const Workbench bench(driver, linker, device, slots, all_kernels_, copies);
  write_inputs(bench, inputs_, slots);
  std::vector<std::unique_ptr<Recordings>> recordings;
  recordings.reserve(kernels_.size());
  for (const runtime::Kernels& kernels : kernels_) recordings.push_back(bench.link(kernels));

  // At an idle card's clocks, arithmetic and memory weigh differently against each other.
  if (is_idle && streams_) bench.warm_up(*recordings.front());
  // Timestamps are the quickest way, but too coarse for kernels of a few microseconds.
  const int repeats = device.timestamps && !streams_ ? 0 : bench.repeats_for(*recordings.front());
  const auto seconds_of = [&](const Recordings& variant) {
    if (repeats > 0) return bench.time(variant, repeats);
    const std::vector<double> parts = variant.run_timed(driver);
    // A clock that wraps around or stands still gives 0.
    return std::ranges::count(parts, 0.0) > 0 ? 0 : std::reduce(parts.begin(), parts.end());
  };
  std::vector<Tuner::Timing> timings = timings_;
  double spent = 0;
  bool has_sped_up = true;
  for (int round = 0;
       round < kMostRounds && (has_sped_up || (round < kRounds && spent < kEnoughSeconds));
       ++round) {
    has_sped_up = false;
    for (std::size_t i = 0; i < recordings.size(); ++i) {
      const double seconds = seconds_of(*recordings[i]) / copies;
      if (seconds <= 0) continue;
      has_sped_up = has_sped_up || seconds < 0.9 * timings[i].seconds;
      timings[i].seconds = std::min(timings[i].seconds, seconds);
      spent += seconds * copies * std::max(repeats, 1);
    }
  }
  return timings;
}

}  // namespace weft::gpu
