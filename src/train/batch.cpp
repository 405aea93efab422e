#include "train/batch.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace weft::train {

Batch::Batch(std::int64_t rows, std::int64_t context)
    : rows(rows), context(context), ids(rows * context, 0), targets(rows * context, kNoTarget) {}

Batch Batch::random(std::int64_t rows, std::int64_t context, std::int64_t vocabulary,
                    std::uint32_t seed) {
  Batch batch(rows, context);
  for (std::uint32_t i = 0; i < batch.ids.size(); ++i) {
    batch.ids[i] = static_cast<std::int32_t>(hash(seed, i) % vocabulary);
    batch.targets[i] = static_cast<std::int32_t>(hash(seed, i + 1) % vocabulary);
  }
  return batch;
}

Tensors Batch::upload(std::int64_t first, std::int64_t count, const Device& device) const {
  Batch part(count, context);
  const std::int64_t real = std::min(count, rows - first) * context;
  std::copy_n(ids.begin() + first * context, real, part.ids.begin());
  std::copy_n(targets.begin() + first * context, real, part.targets.begin());
  return {tensor(part.ids, {count, context}, device),
          tensor(part.targets, {count, context}, device)};
}

}  // namespace weft::train
