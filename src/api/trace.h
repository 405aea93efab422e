#pragma once

#include <weft/transforms.h>

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "graph/scope.h"
#include "runtime/runner.h"

namespace weft::api {

/// A function traced for one set of argument types, ready to be replayed.
class Trace {
 public:
  Trace(const std::function<Tensors(const Tensors&)>& function, const Tensors& arguments,
        runtime::Runner::Use use);

  /// Whether it was traced for such arguments, in this thread's precision.
  [[nodiscard]] bool fits(const Tensors& arguments) const;
  /// Whether one of its Variables has been packed since.
  [[nodiscard]] bool is_outdated() const;
  [[nodiscard]] std::uint64_t planned_bytes() const;
  [[nodiscard]] Tensors replay(const Tensors& arguments);

 private:
  /// Where an input of the program comes from: an argument, a Variable, or else a constant.
  struct Source {
    int argument = -1;
    std::shared_ptr<graph::State> state{};
    int layout = 0;  ///< The state's, when it was traced.
    bool is_updated = false;
    Tensor constant{};

    [[nodiscard]] const Tensor& tensor(const Tensors& arguments) const;
  };

  void schedule(const graph::Scope& scope, const Tensors& results);
  void prepare_inputs(const Tensors& arguments);

  runtime::Runner::Use use_;
  Precision precision_;
  Tensors placeholders_;  ///< For the arguments.
  std::vector<graph::Type> results_;
  std::optional<Device> device_;  ///< None if the function has no result and no effect.
  std::vector<Source> sources_;
  compiler::Schedule schedule_;
  std::unique_ptr<runtime::Runner> runner_;  ///< Made by the first replay.
};

/// A function, and its trace for each set of argument types so far.
class Traces {
 public:
  using Function = std::function<Tensors(const Tensors&)>;

  explicit Traces(Function function, runtime::Runner::Use use = runtime::Runner::Use::Replay)
      : function_(std::move(function)), use_(use) {}

  [[nodiscard]] const Function& function() const { return function_; }
  [[nodiscard]] Tensors replay(const Tensors& arguments);
  [[nodiscard]] std::uint64_t planned_bytes(const Tensors& arguments);

 private:
  Trace& trace_for(const Tensors& arguments);

  Function function_;
  runtime::Runner::Use use_;
  std::mutex mutex_;
  std::list<Trace> traces_;
};

}  // namespace weft::api
