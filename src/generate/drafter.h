#pragma once

#include <weft/generate.h>

#include <functional>
#include <memory>
#include <vector>

#include "generate/run.h"

namespace weft::inference {

/// Guesses how a run goes on, and judges how many guesses are worth checking. It judges by counting
/// and never by the clock, so that a seed always leads to the same steps.
class Drafter {
 public:
  /// The one that `options` ask for, or null.
  [[nodiscard]] static std::unique_ptr<Drafter> make(const LanguageModel& model,
                                                     std::int64_t classes, std::int64_t context,
                                                     const InferenceOptions& options);
  virtual ~Drafter() = default;

  /// Turns to another run.
  virtual void follow(const Run& run) = 0;
  /// How many guesses pay now, up to `most`. It may be 0.
  [[nodiscard]] virtual std::int64_t worthwhile(const Run& run, std::int64_t most) = 0;
  /// Up to `count` tokens that may come next.
  [[nodiscard]] virtual std::vector<std::int32_t> guess(const Run& run, std::int64_t count) = 0;
  /// Hears that the first `right` of `made` guesses were right.
  virtual void learn(std::int64_t /*made*/, std::int64_t /*right*/) {}
  virtual void warm_up() {}

  /// The number that a step pads so many guesses to. Each takes a program, and a GPU has just one.
  [[nodiscard]] std::int64_t padded(std::int64_t guesses) const;

 protected:
  Drafter(const LanguageModel& model, const InferenceOptions& options);

  /// The number of guesses that gives the most tokens for the time. `chance(i)` is that of guess i
  /// being right if those before it are, and making one takes `cost` of a plain step's time.
  [[nodiscard]] std::int64_t best_count(std::int64_t most, double cost,
                                        const std::function<double(std::int64_t)>& chance) const;

 private:
  bool is_on_gpu_;
  std::int64_t most_;
  double check_cost_;  ///< What each guess adds to a step, as a share of a plain one.
  bool is_recurrent_;
};

}  // namespace weft::inference
