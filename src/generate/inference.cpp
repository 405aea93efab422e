#include "generate/inference.h"

#include <weft/ops.h>

#include <algorithm>

#include "base/fail.h"
#include "models/architecture.h"
#include "models/family.h"
#include "models/precision.h"

namespace weft::inference {
namespace {

constexpr std::int64_t kLargestDefaultContext = 8192;

}  // namespace

std::int64_t choose_context(const LanguageModel& model, std::int64_t asked) {
  models::require_decoder(model.config());
  const std::int64_t own = model.config().context;
  require(asked >= 0 && asked <= own, "A context of ", asked,
          " tokens is not possible with this model; choose from 1 to ", own, '.');
  if (asked > 0) return asked;
  const std::int64_t unstretched = model.architecture().short_context();
  return std::min({own, kLargestDefaultContext, unstretched > 0 ? unstretched : own});
}

Precision choose_precision(const LanguageModel& model, std::optional<Precision> asked) {
  const Precision usual =
      is_half(model.dtype()) ? model.device().fastest_precision() : Precision::F32;
  return models::precision_for(model.dtype(), asked.value_or(usual));
}

ops::Leeway choose_leeway(const LanguageModel& model, std::optional<Precision> asked) {
  const bool is_exact = asked == Precision::F32 || !is_half(model.dtype());
  return is_exact ? ops::Leeway::None : ops::Leeway::ShortSums;
}

std::int64_t bucket(std::int64_t count, std::int64_t limit, const Device& device) {
  if (count == 1) return 1;
  // On the CPU padding is dear and compiling is cheap; on a GPU it is the other way round.
  const bool cpu = device.info().kind == DeviceKind::Cpu;
  std::int64_t size = cpu ? 8 : 32;
  while (size < count) size *= cpu ? 2 : 4;
  return std::min(size, limit);
}

Tensor integers(const std::vector<std::int64_t>& values, const Shape& shape, const Device& device) {
  return tensor(std::vector<std::int32_t>(values.begin(), values.end()), shape, device);
}

Tensor first_rows(const Tensor& x, std::int64_t count) {
  return count == x.size(0) ? x : slice(x, 0, 0, count);
}

Tensor padded_row(std::span<const std::int32_t> ids, std::int64_t length, std::int32_t filler,
                  const Device& device) {
  std::vector<std::int32_t> row(ids.begin(), ids.end());
  row.resize(length, filler);
  return tensor(row, {1, length}, device);
}

void require_known_ids(std::span<const std::int32_t> ids, const LanguageModel& model) {
  const std::int64_t vocabulary = model.config().vocabulary;
  for (const std::int32_t id : ids) {
    require(id >= 0 && id < vocabulary, "The token id ", id,
            " is outside the model's vocabulary of ", vocabulary,
            "; use the tokenizer that belongs to the model.");
  }
}

bool begins_with_added_space(const Tokenizer& tokenizer, std::span<const std::int32_t> ids) {
  return !ids.empty() && tokenizer.decode(ids.first(1)).size() < tokenizer.token(ids[0]).size();
}

void fail_not_finite() {
  fail(ErrorKind::Numeric,
       "The model's logits are not finite numbers; if it is held as f16, hold it as bf16, "
       "which has a wider range. Otherwise its weights are damaged.");
}

}  // namespace weft::inference
