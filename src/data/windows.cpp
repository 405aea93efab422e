#include "data/windows.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "data/keys.h"
#include "data/shuffle.h"

namespace weft::data {
namespace {

/// Fills `row` with the window at `start`, or with as much of it as there is.
void read_window(const TokenStream& tokens, std::int64_t start, Batch& batch, std::int64_t row) {
  const std::int64_t count = std::min(batch.context, tokens.size() - start - 1);
  tokens.read(start, std::span(batch.ids).subspan(row * batch.context, count));
  tokens.read(start + 1, std::span(batch.targets).subspan(row * batch.context, count));
}

}  // namespace

TrainingWindows::TrainingWindows(TokenStream tokens, std::int64_t context, std::uint64_t seed)
    : tokens_(std::move(tokens)),
      context_(context),
      seed_(seed),
      per_epoch_((tokens_.size() - 1) / context) {}

std::int64_t TrainingWindows::start(std::int64_t index) const {
  const std::int64_t epoch = index / per_epoch_;
  const std::uint64_t place =
      shuffled(index % per_epoch_, per_epoch_, key_of(seed_, Purpose::Order, epoch));
  const std::uint64_t offset = epoch == 0 ? 0 : key_of(seed_, Purpose::Offset, epoch);
  return static_cast<std::int64_t>((offset + place * context_) % (tokens_.size() - context_));
}

Batch TrainingWindows::batch(std::int64_t step, std::int64_t rows) const {
  Batch batch(rows, context_);
  for (std::int64_t row = 0; row < rows; ++row) {
    read_window(tokens_, start((step - 1) * rows + row), batch, row);
  }
  return batch;
}

Batch validation_windows(const TokenStream& tokens, std::int64_t context,
                         std::int64_t most_tokens) {
  const std::int64_t all = ceil_div(std::max<std::int64_t>(tokens.size() - 1, 0), context);
  Batch batch(std::min(all, ceil_div(most_tokens, context)), context);
  for (std::int64_t row = 0; row < batch.rows; ++row) {
    read_window(tokens, row * all / batch.rows * context, batch, row);
  }
  return batch;
}

}  // namespace weft::data
