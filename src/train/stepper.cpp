#include "train/stepper.h"

#include <weft/ops.h>

#include <algorithm>
#include <span>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "train/keys.h"

namespace weft::train {
namespace {

// A micro-batch of more tokens than this only takes more memory. With fewer than the second, the
// products are so small that recomputation is the cheaper way to save memory.
constexpr std::int64_t kAmpleTokens = 32768;
constexpr std::int64_t kScantTokens = 1024;

// A traced program is known by its arguments alone. So that the plans with and without
// recomputation can be compared, it is asked for by passing a u32 after the rows.
enum Argument : std::size_t { DropoutKey, TargetCount, FirstOfRows };

optim::TrainingStep::Loss mean_loss(const LanguageModel& model, float dropout) {
  return [model, dropout](const Tensors& arguments) {
    const bool recompute = arguments.back().dtype() == DType::U32;
    const std::span rows(arguments.begin() + FirstOfRows, arguments.end() - (recompute ? 1 : 0));
    return summed_loss(model, rows,
                       {.dropout = {dropout, arguments[DropoutKey]}, .recompute = recompute}) /
           arguments[TargetCount];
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

std::int64_t default_context(const ModelConfig& config) {
  return std::min<std::int64_t>(config.context, 2048);
}

Stepper::Stepper(const LanguageModel& model, const StepperOptions& options)
    : model_(model),
      options_(options),
      step_(model.parameters().trainable(), mean_loss(model, options.dropout),
            {.optimizer = options.optimizer,
             .clip = options.clip,
             .precision = options.precision,
             .all_reduce = options.team.all_reduce()}) {
  if (options_.fit.micro_batch == 0) options_.fit = choose_fit();
  options_.fit.micro_batch = std::min(options_.fit.micro_batch, own_rows());
}

optim::PendingStep Stepper::start(const Batch& batch, std::int64_t step, double rate) const {
  const std::uint32_t key = key_of(options_.seed, Purpose::Dropout, step);
  const std::int64_t targets = batch.target_count();
  std::vector<Tensors> micro_batches;
  const Team::Rows share = options_.team.share(batch.rows);
  const Batch own = batch.part(share.first, share.end);
  // A rank without rows takes part with padding.
  for (std::int64_t first = 0; first == 0 || first < own.rows; first += fit().micro_batch) {
    const std::uint32_t own_key = hash(key, static_cast<std::uint32_t>(share.first + first));
    micro_batches.push_back(arguments(own, first, fit(), own_key, targets));
  }
  return step_(micro_batches, rate);
}

std::size_t Stepper::steps_in_flight() const {
  return model_.device().info().kind == DeviceKind::Cpu ? 0 : 2;
}

std::uint64_t Stepper::needed_bytes() const { return state_bytes() + planned_bytes(fit()); }

Tensors Stepper::arguments(const Batch& batch, std::int64_t first, const Fit& fit,
                           std::uint32_t key, std::int64_t targets) const {
  const Device& device = model_.device();
  Tensors tensors{tensor(std::vector{key}, {}, device),
                  tensor(std::vector{static_cast<float>(targets)}, {}, device)};
  for (const Tensor& part : batch.upload(first, fit.micro_batch, device)) tensors.push_back(part);
  if (fit.recompute) tensors.push_back(tensor(std::vector{1U}, {}, device));
  return tensors;
}

std::int64_t Stepper::own_rows() const {
  return ceil_div<std::int64_t>(options_.batch, options_.team.size());
}

std::uint64_t Stepper::state_bytes() const {
  std::uint64_t bytes = 0;
  for (const Variable& variable : model_.parameters().variables()) bytes += bytes_of(variable);
  for (const auto& [name, variable] : state()) bytes += bytes_of(variable);
  return bytes;
}

std::uint64_t Stepper::planned_bytes(const Fit& fit) const {
  return step_.planned_bytes(arguments(Batch(0, options_.context, options_.packed), 0, fit, 0, 1),
                             ceil_div(own_rows(), fit.micro_batch));
}

/// 0 if none fits. A plan grows less than in proportion to its rows, so scaling the rows down by
/// the excess never passes the answer, and reaches it in a few plans.
std::int64_t Stepper::largest_micro_batch(bool recompute, std::uint64_t room) const {
  std::int64_t rows = rows_for(kAmpleTokens, own_rows(), options_.context);
  while (true) {
    const std::uint64_t needed = planned_bytes({rows, recompute});
    if (needed <= room) return rows;
    if (rows == 1) return 0;
    const auto scaled = static_cast<std::int64_t>(rows * room / needed);
    rows = even_part(own_rows(), std::max<std::int64_t>(scaled, 1));
  }
}

Fit Stepper::choose_fit() const {
  const Device& device = model_.device();
  const std::uint64_t limit = device.memory_limit();
  const bool recompute = options_.fit.recompute;
  if (limit == 0) return {rows_for(kAmpleTokens, own_rows(), options_.context), recompute};

  const auto usable = static_cast<std::uint64_t>(static_cast<double>(limit) * usable_share(device));
  const std::uint64_t held = std::max(state_bytes(), device.stats().bytes);
  const std::uint64_t room = usable - std::min(usable, held);
  if (!recompute) {
    const std::int64_t rows = largest_micro_batch(false, room);
    if (rows >= rows_for(kScantTokens, own_rows(), options_.context)) return {rows, false};
  }
  const Fit fit{std::max<std::int64_t>(largest_micro_batch(true, room), 1), true};
  if (const std::uint64_t needed = held + planned_bytes(fit); needed > limit) {
    fail(ErrorKind::OutOfMemory, "Training this model needs ", bytes_text(needed),
         " even for one sequence at a time, and ", device.info().id, " has ", bytes_text(limit),
         "; take a smaller model, a shorter --context or another --device.");
  }
  return fit;
}

std::optional<Fit> tighter_fit(const Fit& fit, std::int64_t batch, std::int64_t context) {
  if (!fit.recompute && fit.micro_batch <= rows_for(kScantTokens, batch, context)) {
    return Fit{fit.micro_batch, true};
  }
  if (fit.micro_batch == 1) return std::nullopt;
  return Fit{even_part(batch, ceil_div(fit.micro_batch, 2)), fit.recompute};
}

}  // namespace weft::train
