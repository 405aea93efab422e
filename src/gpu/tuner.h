#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/kernels/lowering.h"
#include "gpu/tuning_store.h"

namespace weft::gpu {

/// Remembers which variant to use for each problem.
///
/// As text, choices are lines of the problem and the variant with a tab between them. The store
/// also has such lines of a kind of problem and its hopeless methods. Whatever else is found there,
/// and a variant that no longer exists, is ignored.
class Tuner {
 public:
  /// Timed choices are kept in the store, under `name`.
  Tuner(TuningStore store, std::string name);

  /// The variant that was pinned or timed, else the first contender.
  [[nodiscard]] const Variant& pick(const Choice& choice) const;
  /// Lets the present pick stand for good, since a program is going to run with it.
  void commit(const Choice& choice);
  [[nodiscard]] bool is_open(const Choice& choice) const;

  /// Whether a problem of this kind has been timed, so that its hopeless methods are known.
  [[nodiscard]] bool knows(const std::string& kind) const { return timed_.contains(kind); }
  /// The variants that are worth timing: all but those of such methods.
  [[nodiscard]] std::vector<const Variant*> contenders(const Choice& choice) const;

  struct Timing {
    std::string variant;
    Method method = Method::Floats;
    double seconds = 0;
  };
  /// Chooses the fastest variant. The first problem of a kind also decides on its methods.
  void decide(const std::string& problem, const std::string& kind,
              const std::vector<Timing>& timings);
  void save();

  [[nodiscard]] std::string choices_in_use() const;
  void pin(std::string_view choices);

 private:
  using Choices = std::map<std::string, std::string>;

  [[nodiscard]] const Variant* find(const Choice& choice) const;

  TuningStore store_;
  std::string name_;
  std::string unsaved_;
  Choices timed_;
  Choices in_use_;
};

}  // namespace weft::gpu
