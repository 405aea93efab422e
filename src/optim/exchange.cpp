#include "optim/exchange.h"

#include <weft/ops.h>

#include <algorithm>
#include <utility>

#include "ops/variable.h"
#include "runtime/engine.h"

namespace weft::optim {
namespace {

/// A gradient travels in about this many buckets, so that only the last few are waited for. Below
/// the least size, a message costs more in latency than in bytes; above the most, nothing is won.
constexpr std::int64_t kBuckets = 8;
constexpr std::int64_t kLeastBucketValues = 1 << 16;
constexpr std::int64_t kMostBucketValues = 1 << 23;

void drain(const Tensor& result, std::span<float> values) {
  const auto lock = runtime::Engine::of(result.device()).lock();
  runtime::Storage::of(result).drain(std::as_writable_bytes(values));
}

/// Unlike `assign`, it keeps the Variable's buffer, to which programs are bound.
void overwrite(const Variable& variable, std::span<const float> values) {
  const Tensor value = variable.value();
  evaluate({value});
  const auto lock = runtime::Engine::of(value.device()).lock();
  runtime::Storage::of(value).overwrite(std::as_bytes(values));
}

}  // namespace

Exchange::Exchange(const std::vector<Variable>& parameters, const std::vector<Variable>& flats,
                   std::vector<Variable> sums, AllReduce all_reduce,
                   api::Traces::Function differentiate)
    : sums_(std::move(sums)),
      all_reduce_(std::move(all_reduce)),
      backward_([this, differentiate = std::move(differentiate)](
                    const Tensors& batch) { return fill_buckets(differentiate(batch)); },
                runtime::Runner::Use::Stream) {
  for (const Variable& flat : flats) {
    const auto& state = ops::state_of(flat);
    std::vector<std::size_t> places(state->part_sizes.size());
    for (std::size_t place = 0; place < parameters.size(); ++place) {
      const auto& member = ops::state_of(parameters[place]);
      if (member->flat == state) places[member->part] = place;
    }
    part_sizes_.push_back(state->part_sizes);
    add_buckets(part_sizes_.size() - 1, places);
  }
  part_sizes_.push_back({sums_.back().value().count()});
  add_buckets(flats.size(), {0});
  std::ranges::stable_sort(buckets_, std::greater(), &Bucket::place);
}

void Exchange::add_buckets(std::size_t sum, const std::vector<std::size_t>& places) {
  const std::vector<std::int64_t>& sizes = part_sizes_[sum];
  const std::int64_t total = sums_[sum].value().count();
  const std::int64_t full = std::clamp(total / kBuckets, kLeastBucketValues, kMostBucketValues);
  on_host_.emplace_back(total);

  std::int64_t offset = 0;
  for (std::int64_t part = 0; part < std::ssize(sizes); offset += sizes[part++]) {
    if (part == 0 || buckets_.back().count >= full) {
      buckets_.push_back({.sum = sum, .first_part = part, .offset = offset, .place = places[part]});
    }
    Bucket& bucket = buckets_.back();
    ++bucket.parts;
    bucket.count += sizes[part];
    bucket.place = std::min(bucket.place, places[part]);
  }
}

/// The sums so far are added part by part, in the kernels that compute the gradients. A kernel over
/// a whole bucket would run only after the backward pass.
Tensors Exchange::fill_buckets(const Tensors& additions) const {
  std::vector<Tensors> totals;
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    const Tensors earlier = split(reshape(sums_[i].value(), {-1}), 0, part_sizes_[i]);
    Tensors& parts = totals.emplace_back(split(reshape(additions[i], {-1}), 0, part_sizes_[i]));
    for (std::size_t part = 0; part < parts.size(); ++part)
      parts[part] = parts[part] + earlier[part];
  }
  Tensors filled;
  for (const Bucket& bucket : buckets_) {
    const auto first = totals[bucket.sum].begin() + bucket.first_part;
    filled.push_back(concatenate({first, first + bucket.parts}, 0));
  }
  return filled;
}

void Exchange::finish_sums(const Tensors& batch) {
  const Tensors filled = backward_.replay(batch);
  for (std::size_t i = 0; i < buckets_.size(); ++i) {
    const Bucket& bucket = buckets_[i];
    const std::span values = std::span(on_host_[bucket.sum]).subspan(bucket.offset, bucket.count);
    drain(filled[i], values);
    all_reduce_(values);
  }
  for (std::size_t i = 0; i < sums_.size(); ++i) overwrite(sums_[i], on_host_[i]);
}

}  // namespace weft::optim
