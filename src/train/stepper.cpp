#include "train/stepper.h"

#include <weft/ops.h>
#include <weft/transforms.h>

#include <algorithm>
#include <span>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "data/keys.h"
#include "train/trained_model.h"

namespace weft::train {
namespace {

// A micro-batch of more tokens than this only takes more memory. With fewer than the second, the
// products are so small that recomputation is the cheaper way to save memory.
constexpr std::int64_t kAmpleTokens = 32768;
constexpr std::int64_t kScantTokens = 1024;

enum Argument : std::size_t { DropoutKey, TermCount, FirstOfRows };

optim::TrainingStep::Loss mean_loss(const LanguageModel& model, const StepperOptions& options) {
  return [=](const Tensors& arguments) {
    const ops::LeewayScope allowed(training_leeway(PrecisionScope::current()));
    const Tensor& key = arguments[DropoutKey];
    return options.objective.sums(model, std::span(arguments).subspan(FirstOfRows),
                                  {.dropout = {options.dropout, key},
                                   .recompute = options.fit.recompute,
                                   .adapter_key = options.drops_adapter_inputs ? key : Tensor()}) /
           arguments[TermCount];
  };
}

/// The smallest micro-batch that needs no more parts than `limit` does, which pads the least.
std::int64_t even_part(std::int64_t batch, std::int64_t limit) {
  return ceil_div(batch, ceil_div(batch, limit));
}

std::int64_t rows_for(std::int64_t tokens, std::int64_t batch, std::int64_t context) {
  return even_part(batch, std::clamp<std::int64_t>(tokens / context, 1, batch));
}

std::uint64_t bytes_of(const Variable& variable) {
  const Tensor value = variable.value();
  return value.count() * size_of(value.dtype());
}

/// The rest is left to evaluation, sampling and the driver, and where the memory is the
/// computer's own, to everything else that runs on it.
double usable_share(const Device& device) {
  return device.info().kind == DeviceKind::DiscreteGpu ? 0.8 : 0.5;
}

}  // namespace

Stepper::Stepper(const LanguageModel& model, const StepperOptions& options)
    : model_(model), options_(options), step_(make_step()) {
  require_room(state_bytes());
  if (options_.fit.micro_batch == 0) choose_fit();
  options_.fit.micro_batch = std::min(options_.fit.micro_batch, own_rows());
}

optim::PendingStep Stepper::start(const data::Batch& batch, std::int64_t step, double rate) const {
  const std::uint32_t key = key_of(options_.seed, data::Purpose::Dropout, step);
  const std::int64_t terms = objective().terms(batch);
  std::vector<Tensors> micro_batches;
  const ProcessGroup::Rows share = options_.group.share(batch.rows);
  // A rank without rows takes part with padding.
  for (std::int64_t first = share.first; first == share.first || first < share.end;
       first += fit().micro_batch) {
    const std::uint32_t own_key = hash(key, static_cast<std::uint32_t>(first));
    micro_batches.push_back(
        arguments(batch, {first, share.end}, fit().micro_batch, own_key, terms));
  }
  return step_(micro_batches, rate);
}

std::size_t Stepper::steps_in_flight() const {
  return model_.device().info().kind == DeviceKind::Cpu ? 0 : 2;
}

std::uint64_t Stepper::needed_bytes() const {
  return state_bytes() + planned_bytes(fit().micro_batch);
}

optim::TrainingStep Stepper::make_step() const {
  return {model_.parameters().trainable(),
          mean_loss(model_, options_),
          {.optimizer = options_.optimizer,
           .clip = options_.clip,
           .precision = options_.precision,
           .all_reduce = options_.group.all_reduce(),
           .figures = objective().figures()}};
}

Tensors Stepper::arguments(const data::Batch& batch, ProcessGroup::Rows rows,
                           std::int64_t micro_batch, std::uint32_t key, std::int64_t terms) const {
  const Device& device = model_.device();
  Tensors tensors{tensor(std::vector{key}, {}, device),
                  tensor(std::vector{static_cast<float>(terms)}, {}, device)};
  for (const Tensor& part : objective().upload(batch, rows.first, rows.end, micro_batch, device)) {
    tensors.push_back(part);
  }
  return tensors;
}

std::int64_t Stepper::own_rows() const {
  return ceil_div<std::int64_t>(options_.batch, options_.group.size());
}

std::uint64_t Stepper::state_bytes() const {
  std::uint64_t bytes = 0;
  for (const Variable& variable : model_.parameters().variables()) bytes += bytes_of(variable);
  for (const auto& [name, variable] : state()) bytes += bytes_of(variable);
  return bytes;
}

std::uint64_t Stepper::planned_bytes(std::int64_t micro_batch) const {
  return step_.planned_bytes(
      arguments(data::Batch(0, options_.context, options_.layout), {}, micro_batch, 0, 1),
      ceil_div(own_rows(), micro_batch));
}

/// 0 if none fits. A plan grows less than in proportion to its rows, so scaling the rows down by
/// the excess never passes the answer, and reaches it in a few plans.
std::int64_t Stepper::largest_micro_batch(std::uint64_t room) const {
  std::int64_t rows = rows_for(kAmpleTokens, own_rows(), row_size());
  while (true) {
    const std::uint64_t needed = planned_bytes(rows);
    if (needed <= room) return rows;
    if (rows == 1) return 0;
    const auto scaled = static_cast<std::int64_t>(rows * room / needed);
    rows = even_part(own_rows(), std::max<std::int64_t>(scaled, 1));
  }
}

void Stepper::choose_fit() {
  const Device& device = model_.device();
  const std::uint64_t limit = device.memory_limit();
  auto& [rows, recompute] = options_.fit;
  if (limit == 0) {
    rows = rows_for(kAmpleTokens, own_rows(), row_size());
    return;
  }

  const auto usable = static_cast<std::uint64_t>(static_cast<double>(limit) * usable_share(device));
  const std::uint64_t held = std::max(state_bytes(), device.stats().bytes);
  const std::uint64_t room = usable - std::min(usable, held);
  if (!recompute) {
    rows = largest_micro_batch(room);
    if (rows >= rows_for(kScantTokens, own_rows(), row_size())) return;
    recompute = true;
    step_ = make_step();
  }
  rows = std::max<std::int64_t>(largest_micro_batch(room), 1);
  require_room(held + planned_bytes(rows));
}

void Stepper::require_room(std::uint64_t needed) const {
  const Device& device = model_.device();
  const std::uint64_t limit = device.memory_limit() + device.overflow_limit();
  if (limit == 0 || needed <= limit) return;
  fail(ErrorKind::OutOfMemory, "Training this model needs at least ", bytes_text(needed),
       " even for one sequence at a time, and ", device.info().id, " has ", bytes_text(limit),
       "; take a smaller model, a shorter `context` or another `device`.");
}

std::optional<Fit> tighter_fit(const Fit& fit, std::int64_t batch, std::int64_t context) {
  if (!fit.recompute && fit.micro_batch <= rows_for(kScantTokens, batch, context)) {
    return Fit{fit.micro_batch, true};
  }
  if (fit.micro_batch == 1) return std::nullopt;
  return Fit{even_part(batch, ceil_div(fit.micro_batch, 2)), fit.recompute};
}

}  // namespace weft::train
