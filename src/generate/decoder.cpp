#include "generate/decoder.h"

#include <algorithm>

#include "base/fail.h"
#include "generate/inference.h"
#include "models/architecture.h"

namespace weft::inference {
namespace {

/// A lower temperature would only risk overflowing the logits that it divides.
constexpr float kGreedyBelow = 1e-6F;

template <class T>
Tensor lanes(T first, T second, const Device& device) {
  return tensor(std::vector{first, second}, {1, 2}, device);
}

Tensor span_of(std::int64_t position, std::int64_t length, const Device& device) {
  return lanes(static_cast<std::int32_t>(position), static_cast<std::int32_t>(length), device);
}

Tensor first_lane(const Variable& variable) { return slice(variable.value(), 1, 0, 1); }

/// The arguments of a generation's first step. The last two come only with a repeat penalty.
enum Argument : std::uint8_t { Stream, Span, Seed, Settings, Penalty, Seen };

Tensor settings_of(const GenerateOptions& options, std::int64_t classes, const Device& device) {
  const float temperature = options.temperature < kGreedyBelow ? 0 : options.temperature;
  const auto top_k = static_cast<float>(options.top_k < classes ? options.top_k : 0);
  return tensor({temperature, top_k, options.top_p, options.min_p}, {1, 4}, device);
}

Tensor seen_in(std::span<const std::int32_t> ids, std::int64_t classes, const Device& device) {
  std::vector<float> seen(classes);
  for (const std::int32_t id : ids) {
    if (id < classes) seen[id] = 1;
  }
  return tensor(seen, {1, classes}, device);
}

}  // namespace

Decoder::Decoder(const LanguageModel& model, std::int64_t classes, const InferenceOptions& options)
    : model_(model),
      classes_(classes),
      context_(choose_context(model, options.context)),
      chunk_(std::min(options.chunk, context_)),
      precision_(choose_precision(model, options.precision)),
      cache_(model.architecture().cache_dimensions(), 1, context_, model.dtype(), model.device()),
      span_(lanes(0, 0, model.device())),
      live_(lanes(0, 0, model.device())),
      token_(lanes(0, 0, model.device())),
      key_(lanes(0U, 0U, model.device())),
      settings_(settings_of({}, classes, model.device())),
      penalty_(tensor({1}, {}, model.device())),
      seen_(seen_in({}, classes, model.device())) {
  require(options.chunk > 0, "A prompt's chunks need at least one token, not ", options.chunk, '.');
  prefill_chunk_ = compile([this](const Tensors& arguments) {
    const Tensor& ids = arguments[0];
    const Tensor stream = feed(ids, arguments[1], ids.count() > 1 ? precision_ : Precision::F32);
    return Tensors{take_rows(stream, arguments[2])};
  });
}

Tensor Decoder::prefill(std::span<const std::int32_t> prompt) const {
  const Device& device = model_.device();
  Tensor last;
  for (std::int64_t start = 0; start < std::ssize(prompt); start += chunk_) {
    const std::int64_t count = std::min<std::int64_t>(chunk_, std::ssize(prompt) - start);
    const Tensor ids =
        padded_row(prompt.subspan(start, count), bucket(count, chunk_, device), 0, device);
    const Tensor last_row = tensor(std::vector{static_cast<std::int32_t>(count - 1)}, {1}, device);
    last = prefill_chunk_({ids, span_of(start, count, device), last_row})[0];
  }
  return last;
}

Tensor Decoder::begin(std::span<const std::int32_t> prompt, const GenerateOptions& options,
                      const std::vector<std::int32_t>& eos_ids) {
  compile_variant({eos_ids, options.repeat_penalty != 1});
  const Device& device = model_.device();
  Tensors arguments{prefill(prompt), span_of(std::ssize(prompt) - 1, 1, device),
                    random_key(options.seed, device), settings_of(options, classes_, device)};
  if (variant_->penalized) {
    arguments.push_back(tensor({options.repeat_penalty}, {}, device));
    arguments.push_back(seen_in(prompt, classes_, device));
  }
  return first_step_(arguments)[0];
}

std::int32_t Decoder::read(const Tensor& drawn) {
  const std::int32_t token = drawn.to_vector<std::int32_t>().front();
  if (token < 0) fail_not_finite();
  return token;
}

Tensor Decoder::step() const { return step_()[0]; }

void Decoder::compile_variant(const Variant& variant) {
  if (variant_ == variant) return;
  variant_ = variant;
  first_step_ = compile([this](const Tensors& arguments) {
    reset(arguments);
    return Tensors{draw(arguments[Stream])};
  });
  step_ = compile([this](const Tensors&) {
    return Tensors{draw(feed(first_lane(token_), span_.value(), Precision::F32))};
  });
}

/// Sets the state as if a step had just fed the prompt's last token. Inside a program this happens
/// in place, so the step's recording stays valid from one prompt to the next.
void Decoder::reset(const Tensors& arguments) const {
  span_.assign(arguments[Span]);
  live_.assign(full({1, 2}, 1, DType::I32, model_.device()));
  key_.assign(fold_key(arguments[Seed], arguments[Span]));
  settings_.assign(arguments[Settings]);
  if (!variant_->penalized) return;
  penalty_.assign(arguments[Penalty]);
  seen_.assign(arguments[Seen]);
}

/// The stream [T, C] of `ids` [1, T], which join the cache.
Tensor Decoder::feed(const Tensor& ids, const Tensor& span, Precision precision) const {
  const PrecisionScope scope(precision);
  const models::Pass pass{.cache = &cache_, .layout = cache_.layout(span)};
  return reshape(model_.architecture().stream(ids, pass), {ids.count(), -1});
}

/// Draws the token that follows `stream` [1, C], and readies the state to feed it.
Tensor Decoder::draw(const Tensor& stream) const {
  const PrecisionScope scope(Precision::F32);
  Tensor logits = cast(model_.architecture().logits(stream, classes_), DType::F32);
  if (variant_->penalized) {
    const Tensor penalty = where(seen_.value() > 0, penalty_.value(), 1);
    logits = where(logits > 0, logits / penalty, logits * penalty);
  }
  const Tensor token = sample(logits, settings_.value(), reshape(first_lane(key_), {1}));
  if (variant_->penalized) {
    const Tensor drawn = equal(arange(classes_, DType::I32, model_.device()), token);
    seen_.assign(where(drawn, 1, seen_.value()));
  }
  // A NaN in the stream reaches every logit, so one of them tells.
  Tensor checked = where(is_finite(broadcast_to(slice(logits, 1, 0, 1), {1, 2})), token, -1);
  advance(checked);
  return checked;
}

void Decoder::advance(const Tensor& token) const {
  Tensor live = live_.value();
  for (const std::int32_t id : variant_->eos_ids) live = where(equal(token, id), 0, live);
  // (position, length) becomes (position + 1, 1), or (position, 0) once the text has ended.
  const Tensor is_position = equal(arange(2, DType::I32, model_.device()), 0);
  const Tensor span = where(is_position, span_.value(), 0) + live;
  live_.assign(live);
  span_.assign(span);
  token_.assign(token * live);
  key_.assign(fold_key(key_.value(), span));
}

}  // namespace weft::inference
