#include "server/embedder.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "server/api_error.h"

namespace weft::server {
namespace {

constexpr std::size_t kSliceTokens = 65'000;

}  // namespace

Embedder::Embedder(NamedEmbeddingModel served) : served_(std::move(served)) {
  // The shaders for a short query are compiled before the first client waits for them.
  const EmbeddingModel::Input input{{0}};
  std::ignore = model().run({&input, 1});
}

Embedder::Vectors Embedder::run(Inputs inputs, const std::function<void()>& heed) {
  Vectors vectors;
  while (!inputs.empty()) {
    heed();
    std::size_t count = 0;
    for (std::size_t tokens = 0; count < inputs.size() && tokens < kSliceTokens; ++count) {
      tokens += inputs[count].ids.size();
    }
    Slice slice{inputs.first(count)};
    inputs = inputs.subspan(count);
    {
      const std::lock_guard lock(mutex_);
      waiting_.push_back(&slice);
    }
    const std::lock_guard lock(running_);
    if (slice.vectors.empty() && !slice.fault) run_waiting();
    if (slice.fault) throw ApiError(500, *slice.fault);
    std::ranges::move(slice.vectors, std::back_inserter(vectors));
  }
  return vectors;
}

void Embedder::run_waiting() {
  std::unique_lock lock(mutex_);
  const std::vector<Slice*> slices = std::exchange(waiting_, {});
  lock.unlock();
  try {
    std::vector<EmbeddingModel::Input> all;
    for (const Slice* slice : slices)
      all.insert(all.end(), slice->inputs.begin(), slice->inputs.end());
    Vectors vectors = model().run(all);
    auto next = std::make_move_iterator(vectors.begin());
    for (Slice* slice : slices) {
      slice->vectors.assign(next, next + std::ssize(slice->inputs));
      next += std::ssize(slice->inputs);
    }
  } catch (const std::exception& error) {
    for (Slice* slice : slices) slice->fault = error.what();
  }
}

}  // namespace weft::server
