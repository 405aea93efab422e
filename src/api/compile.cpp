#include <weft/transforms.h>

#include "api/trace.h"
#include "base/fail.h"

namespace weft {

using graph::Scope;

struct Compiled::Traces : api::Traces {
  using api::Traces::Traces;
};

namespace {

void require_function(bool has_function) {
  require(has_function, "A Compiled has no function; get one by passing a function to compile.");
}

}  // namespace

Compiled compile(std::function<Tensors(const Tensors&)> function) {
  require_function(static_cast<bool>(function));
  Compiled compiled;
  compiled.traces_ = std::make_shared<Compiled::Traces>(std::move(function));
  return compiled;
}

Tensors Compiled::operator()(const Tensors& arguments) const {
  require_function(traces_ != nullptr);
  // Another transform must see the function's graph, so there it is an ordinary call.
  if (Scope::outermost(Scope::Kind::Trace) || Scope::outermost(Scope::Kind::Gradient)) {
    return traces_->function()(arguments);
  }
  return traces_->replay(arguments);
}

std::uint64_t Compiled::planned_bytes(const Tensors& arguments) const {
  require_function(traces_ != nullptr);
  graph::forbid_in_trace("ask for planned_bytes");
  return traces_->planned_bytes(arguments);
}

}  // namespace weft
