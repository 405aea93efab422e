#include <weft/transforms.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "api/trace.h"
#include "base/fail.h"

namespace weft {

using graph::Scope;

struct Compiled::Traces {
  std::function<Tensors(const Tensors&)> function;
  std::mutex mutex;
  std::list<api::Trace> traces;

  api::Trace& trace_for(const Tensors& arguments) {
    const auto known = std::find_if(traces.begin(), traces.end(),
                                    [&](const api::Trace& trace) { return trace.fits(arguments); });
    if (known != traces.end()) {
      if (!known->is_outdated()) return *known;
      traces.erase(known);
    }
    return traces.emplace_back(function, arguments);
  }
};

namespace {

void require_function(bool has_function) {
  require(has_function, "A Compiled has no function; get one by passing a function to compile.");
}

}  // namespace

Compiled compile(std::function<Tensors(const Tensors&)> function) {
  require_function(static_cast<bool>(function));
  Compiled compiled;
  compiled.traces_ = std::make_shared<Compiled::Traces>();
  compiled.traces_->function = std::move(function);
  return compiled;
}

Tensors Compiled::operator()(const Tensors& arguments) const {
  require_function(traces_ != nullptr);
  // Another transform must see the function's graph, so there it is an ordinary call.
  if (Scope::outermost(Scope::Kind::Trace) || Scope::outermost(Scope::Kind::Gradient)) {
    return traces_->function(arguments);
  }
  const std::lock_guard lock(traces_->mutex);
  return traces_->trace_for(arguments).replay(arguments);
}

std::uint64_t Compiled::planned_bytes(const Tensors& arguments) const {
  require_function(traces_ != nullptr);
  graph::forbid_in_trace("ask for planned_bytes");
  const std::lock_guard lock(traces_->mutex);
  return traces_->trace_for(arguments).planned_bytes();
}

}  // namespace weft
