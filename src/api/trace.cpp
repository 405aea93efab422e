#include "api/trace.h"

#include <algorithm>

#include "base/fail.h"
#include "runtime/engine.h"

namespace weft::api {

using graph::Access;
using runtime::Engine;
using runtime::Storage;

namespace {

bool is_changed(const graph::Scope::Binding& binding) {
  return graph::id_of(binding.current) != graph::id_of(binding.first);
}

bool is_sole_holder(const graph::State& state) {
  return Access::node(state.value).use_count() == 1;
}

/// Puts a Variable on the device. A small one that was assigned between calls returns to the buffer
/// that it had, so that setting a rate or a position makes no program bind anew.
void bring_home(graph::State& state) {
  Storage& storage = Storage::of(state.value);
  if (storage.is_lent()) return;
  const auto* home = static_cast<const Storage*>(state.home.get());
  if (home != nullptr && home->allocation() == storage.allocation()) return;
  const bool may_move = storage.allocation() == nullptr || is_sole_holder(state);
  if (home != nullptr && !home->shares_buffer() && may_move) {
    storage.move_into(*home);
    return;
  }
  storage.move_to_device();
  const runtime::Allocation* allocation = storage.allocation();
  if (allocation && allocation->bytes <= runtime::kHostTensorBytes) state.home = storage.alias();
}

/// Makes sure that nothing but the Variable can see its buffer change.
void make_exclusive(graph::State& state) {
  Storage& storage = Storage::of(state.value);
  if (storage.is_lent()) {
    state.value = graph::leaf(state.type, state.device, storage.copy());
  } else if (!is_sole_holder(state) && storage.allocation() != nullptr) {
    state.value = graph::leaf(state.type, state.device, storage.yield_buffer());
  }
}

}  // namespace

const Tensor& Trace::Source::tensor(const Tensors& arguments) const {
  if (argument >= 0) return arguments[argument];
  return state ? state->value : constant;
}

Trace::Trace(const std::function<Tensors(const Tensors&)>& function, const Tensors& arguments,
             runtime::Runner::Use use)
    : use_(use), precision_(PrecisionScope::current()) {
  const graph::Scope scope(graph::Scope::Kind::Trace);
  for (const Tensor& argument : arguments) {
    placeholders_.push_back(graph::leaf(graph::type_of(argument), argument.device()));
  }
  const Tensors results = function(placeholders_);
  results_ = graph::types_of(results);
  schedule(scope, results);
}

void Trace::schedule(const graph::Scope& scope, const Tensors& results) {
  compiler::Function function{.results = results};
  graph::ValueMap<Source> known;
  for (int i = 0; i < std::ssize(placeholders_); ++i) {
    known[graph::id_of(placeholders_[i])] = {.argument = i};
  }
  for (const auto& binding : scope.bindings()) {
    known[graph::id_of(binding.first)] = {.state = binding.state,
                                          .is_updated = is_changed(binding)};
    if (!is_changed(binding)) continue;
    function.updates.push_back({static_cast<int>(function.inputs.size()), binding.current});
    function.inputs.push_back(binding.first);
  }
  const Tensors outputs = function.outputs();
  if (outputs.empty()) return;
  device_ = outputs[0].device();
  for (const Tensor& output : outputs) {
    require(output.device() == device_,
            "A compiled function must work on one device; compile one function for each.");
  }

  Engine& engine = Engine::of(*device_);
  const auto lock = engine.lock();
  const auto is_captured = [&](const Tensor& x) { return scope.is_after(graph::node_of(x)); };
  for (const Tensor& input : graph::subgraph(outputs, is_captured).inputs) {
    const Source& source =
        known.try_emplace(graph::id_of(input), Source{.constant = input}).first->second;
    if (!source.is_updated) function.inputs.push_back(input);
  }
  for (const Tensor& input : function.inputs) {
    Source& source = sources_.emplace_back(known.at(graph::id_of(input)));
    if (source.state) source.layout = source.state->layout;
  }
  schedule_ = engine.schedule(function);
}

bool Trace::fits(const Tensors& arguments) const {
  return precision_ == PrecisionScope::current() &&
         std::equal(arguments.begin(), arguments.end(), placeholders_.begin(), placeholders_.end(),
                    [](const Tensor& a, const Tensor& b) {
                      return graph::type_of(a) == graph::type_of(b) &&
                             graph::node_of(a).context == graph::node_of(b).context;
                    });
}

bool Trace::is_outdated() const {
  if (!device_) return false;
  const auto lock = Engine::of(*device_).lock();
  return std::any_of(sources_.begin(), sources_.end(), [](const Source& source) {
    return source.state && source.state->layout != source.layout;
  });
}

std::uint64_t Trace::planned_bytes() const {
  if (!device_) return 0;
  if (runner_) return runner_->program().planned_bytes();
  Engine& engine = Engine::of(*device_);
  const auto lock = engine.lock();
  return runtime::Program(schedule_, engine.backend()).planned_bytes();
}

Tensors Trace::replay(const Tensors& arguments) {
  if (!device_) return {};
  Engine& engine = Engine::of(*device_);
  const auto lock = engine.lock();
  prepare_inputs(arguments);
  if (!runner_) {
    runner_ = std::make_unique<runtime::Runner>(engine, engine.compile(schedule_), use_);
  }
  std::vector<Storage*> inputs;
  inputs.reserve(sources_.size());
  for (const Source& source : sources_) inputs.push_back(&Storage::of(source.tensor(arguments)));

  auto storages = runner_->run(inputs);
  Tensors results;
  results.reserve(storages.size());
  for (std::size_t i = 0; i < storages.size(); ++i) {
    results.push_back(graph::leaf(results_[i], *device_, std::move(storages[i])));
  }
  return results;
}

/// Evaluates every input, and moves those that outlast the call to the device.
void Trace::prepare_inputs(const Tensors& arguments) {
  Tensors pending;
  for (const Source& source : sources_) {
    const Tensor& input = source.tensor(arguments);
    if (graph::data_of(input) == nullptr) pending.push_back(input);
  }
  evaluate(pending);
  pending.clear();

  for (const Source& source : sources_) {
    if (source.constant.defined()) Storage::of(source.constant).move_to_device();
    if (source.state) bring_home(*source.state);
    if (source.is_updated) make_exclusive(*source.state);
  }
}

Tensors Traces::replay(const Tensors& arguments) {
  const std::lock_guard lock(mutex_);
  return trace_for(arguments).replay(arguments);
}

std::uint64_t Traces::planned_bytes(const Tensors& arguments) {
  const std::lock_guard lock(mutex_);
  return trace_for(arguments).planned_bytes();
}

Trace& Traces::trace_for(const Tensors& arguments) {
  const auto known = std::find_if(traces_.begin(), traces_.end(),
                                  [&](const Trace& trace) { return trace.fits(arguments); });
  if (known != traces_.end()) {
    if (!known->is_outdated()) return *known;
    traces_.erase(known);
  }
  return traces_.emplace_back(function_, arguments, use_);
}

}  // namespace weft::api
