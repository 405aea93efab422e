#include "generate/lockstep.h"

#include <weft/transforms.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.h"
#include "generate/inference.h"
#include "models/architecture.h"

namespace weft::inference {
namespace {

using Ids = std::vector<std::int32_t>;

/// The tokens of all prompts that go through the model at once, and the bounds for one prompt.
constexpr std::int64_t kChunkTokens = 4096;
constexpr std::int64_t kShortestChunk = 16;
constexpr std::int64_t kLongestChunk = 512;

struct Size {
  std::int64_t rows = 1;
  std::int64_t positions = 1;
  std::int64_t chunk = kShortestChunk;
};

models::Cache cache_for(const LanguageModel& model, const Size& size) {
  return {model.architecture().states(),
          {size.rows, size.positions, size.chunk},
          model.dtype(),
          model.device()};
}

/// As many rows as keep the device busy, within a quarter of its free memory.
Size size_for(const LanguageModel& model, std::span<const GreedyRequest> requests,
              std::int64_t asked) {
  const Device& device = model.device();
  const DeviceKind kind = device.info().kind;
  const bool is_small = kind == DeviceKind::Cpu || kind == DeviceKind::SoftwareGpu;
  Size size{.rows = std::min<std::int64_t>(asked > 0 ? asked : (is_small ? 16 : 256),
                                           std::ssize(requests))};
  std::int64_t prompt_tokens = 0;
  for (const auto& [prompt, max_tokens] : requests) {
    size.positions = std::max(size.positions, std::ssize(prompt) + max_tokens);
    prompt_tokens += std::ssize(prompt);
  }
  size.positions = std::min(size.positions, model.config().context);

  const std::uint64_t limit = device.memory_limit();
  const std::uint64_t room =
      limit > 0 ? (limit - std::min(limit, device.stats().bytes)) / 4 : 1 << 30;
  const std::uint64_t logit_bytes = model.config().vocabulary * sizeof(float);
  while (asked == 0 && size.rows > 1 &&
         cache_for(model, size).bytes() + (size.rows * logit_bytes) > room)
    size.rows /= 2;
  size.rows = ceil_div(std::ssize(requests), ceil_div(std::ssize(requests), size.rows));

  // Half a chunk of each prompt is padding, so a chunk is kept well below the usual prompt.
  const std::int64_t usual = prompt_tokens / std::ssize(requests) / (size.rows > 1 ? 4 : 1);
  const auto wanted = static_cast<std::uint64_t>(std::min(kChunkTokens / size.rows, usual));
  size.chunk =
      std::clamp(static_cast<std::int64_t>(std::bit_ceil(wanted)), kShortestChunk, kLongestChunk);
  return size;
}

class Lockstep {
 public:
  Lockstep(const LanguageModel& model, const Size& size, const LockstepOptions& options)
      : model_(model),
        size_(size),
        options_(options),
        cache_(cache_for(model, size)),
        read_chunk_(compile([this](const Tensors& arguments) {
          std::ignore = feed(arguments);
          return Tensors{};
        })),
        step_(compile([this](const Tensors& arguments) {
          const Tensor stream = flatten(feed(arguments), 0, 1);
          const PrecisionScope scope(precision_for(size_.rows));
          // Short sums would be too coarse for logits, which may all lie far from zero.
          const ops::LeewayScope allowed(std::min(leeway(), ops::Leeway::Bytes));
          return Tensors{
              argmax(cast(model_.architecture().logits(stream, options_.classes), DType::F32), 1)};
        })) {
    const std::int64_t blocks = ceil_div(size.positions, models::Cache::kBlockSize);
    blocks_ = reshape(arange(size.rows * blocks, DType::I32, model.device()), {size.rows, blocks});
    slots_ = arange(size.rows, DType::I32, model.device());
    evaluate({blocks_, slots_});
  }
  Lockstep(const Lockstep&) = delete;
  Lockstep& operator=(const Lockstep&) = delete;

  /// There is at most one request for each row.
  std::vector<Ids> answer(const std::vector<GreedyRequest>& requests) {
    read_prompts(requests);
    std::vector<Ids> replies(requests.size());
    Ids tokens(size_.rows);
    Ids spans(2 * size_.rows);
    for (std::size_t row = 0; row < requests.size(); ++row) {
      tokens[row] = requests[row].prompt.back();
      spans[2 * row] = static_cast<std::int32_t>(requests[row].prompt.size() - 1);
      spans[(2 * row) + 1] = 1;
    }
    for (std::size_t writing = requests.size(); writing > 0;) {
      tokens = step_(arguments(tokens, spans))[0].to_vector<std::int32_t>();
      for (std::size_t row = 0; row < requests.size(); ++row) {
        if (spans[(2 * row) + 1] == 0) continue;
        const bool is_end = std::ranges::count(options_.end_ids, tokens[row]) > 0;
        if (!is_end) replies[row].push_back(tokens[row]);
        if (is_end || std::ssize(replies[row]) >= requests[row].max_tokens ||
            spans[2 * row] + 1 >= size_.positions) {
          spans[(2 * row) + 1] = 0;
          --writing;
        } else {
          ++spans[2 * row];
        }
      }
    }
    return replies;
  }

 private:
  /// Leaves out the last token of each, which the first step feeds.
  void read_prompts(const std::vector<GreedyRequest>& requests) {
    for (std::int64_t start = 0;; start += size_.chunk) {
      Ids ids(size_.rows * size_.chunk);
      Ids spans(2 * size_.rows);
      bool has_any = false;
      for (std::int64_t row = 0; row < std::ssize(requests); ++row) {
        const std::span<const std::int32_t> prompt = requests[row].prompt;
        const std::int64_t count =
            std::clamp<std::int64_t>(std::ssize(prompt) - 1 - start, 0, size_.chunk);
        spans[2 * row] =
            static_cast<std::int32_t>(std::min<std::int64_t>(start, std::ssize(prompt) - 1));
        spans[(2 * row) + 1] = static_cast<std::int32_t>(count);
        std::copy_n(prompt.begin() + spans[2 * row], count, ids.begin() + (row * size_.chunk));
        has_any |= count > 0;
      }
      if (!has_any) return;
      read_chunk_(arguments(ids, spans));
    }
  }

  /// `spans` is as in `CacheLayout`.
  [[nodiscard]] Tensors arguments(const Ids& ids, const Ids& spans) const {
    const Device& device = model_.device();
    return {tensor(ids, {size_.rows, std::ssize(ids) / size_.rows}, device),
            tensor(spans, {size_.rows, 2}, device), blocks_, slots_};
  }

  [[nodiscard]] Precision precision_for(std::int64_t tokens) const {
    return tokens > kMostVectorRows ? choose_precision(model_, options_.precision) : Precision::F32;
  }

  [[nodiscard]] ops::Leeway leeway() const { return choose_leeway(model_, options_.precision); }

  [[nodiscard]] Tensor feed(const Tensors& arguments) const {
    const PrecisionScope scope(precision_for(arguments[0].count()));
    const ops::LeewayScope allowed(leeway());
    return model_.architecture().stream(arguments[0], {.cache = &cache_,
                                                       .layout = {arguments[1], arguments[2]},
                                                       .slots = arguments[3],
                                                       .context = size_.positions});
  }

  const LanguageModel& model_;
  Size size_;
  const LockstepOptions& options_;
  models::Cache cache_;
  Tensor blocks_;  ///< Each row has a part of the cache to itself.
  Tensor slots_;
  Compiled read_chunk_;
  Compiled step_;
};

}  // namespace

std::vector<Ids> greedy_replies(const LanguageModel& model, std::span<const GreedyRequest> requests,
                                const LockstepOptions& options) {
  if (requests.empty()) return {};
  for (const GreedyRequest& request : requests) require_known_ids(request.prompt, model);
  std::vector<std::size_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  // A batch takes as many steps as its longest reply, and as many chunks as its longest prompt.
  std::ranges::stable_sort(order, {}, [&](std::size_t i) {
    return std::pair(std::bit_width(static_cast<std::uint64_t>(requests[i].max_tokens)),
                     requests[i].prompt.size());
  });

  const Size size = size_for(model, requests, options.batch);
  Lockstep lockstep(model, size, options);
  std::vector<Ids> replies(requests.size());
  for (std::size_t done = 0; done < order.size();) {
    std::vector<GreedyRequest> batch(std::min<std::size_t>(size.rows, order.size() - done));
    for (std::size_t row = 0; row < batch.size(); ++row) batch[row] = requests[order[done + row]];
    for (Ids& reply : lockstep.answer(batch)) replies[order[done++]] = std::move(reply);
    if (options.progress) options.progress(done);
  }
  return replies;
}

}  // namespace weft::inference
