#include "ops/delta_rule.h"

#include <algorithm>
#include <cmath>

#include "cpu/kernels/kernels.h"
#include "cpu/memory.h"
#include "cpu/simd/rows.h"

namespace weft::cpu {
namespace {

/// A thread takes one head of one row. Its state stays in the cache from token to token.
class DeltaRule {
 public:
  explicit DeltaRule(const Binding& binding)
      : q_(binding.input(0)),
        k_(binding.input(1)),
        v_(binding.input(2)),
        gates_(binding.input(3)),
        betas_(binding.input(4)),
        states_(binding.input(ops::DeltaRule::kStates)),
        spans_(binding.input(ops::DeltaRule::kStates + 1)),
        slots_(binding.input(ops::DeltaRule::kStates + 2)),
        out_(binding.output(0)),
        tokens_(v_.size(1)),
        heads_(v_.size(2)),
        key_size_(k_.size(3)),
        value_size_(v_.size(3)) {}

  void operator()(ThreadPool& pool) const {
    pool.parallel_for(v_.size(0) * heads_, [&](std::int64_t i) { run(i / heads_, i % heads_); });
  }

 private:
  void run(std::int64_t batch, std::int64_t head) const {
    const std::int64_t size = key_size_ * value_size_;
    const ScratchArray<float> room(size);
    float* state = room.data();
    std::int64_t length = tokens_;
    bool is_fresh = true;
    if (states_.exists()) {
      const std::int64_t slot = slots_.element<std::int32_t>(batch);
      length = spans_.element<std::int32_t>((2 * batch) + 1);
      is_fresh = spans_.element<std::int32_t>(2 * batch) <= 0;
      if (length > 0 && Range{0, states_.size(0)}.contains(slot)) {
        state = static_cast<float*>(states_.borrow(row_range((slot * heads_) + head, size)));
      }
    }
    if (is_fresh || state == room.data()) std::fill_n(state, size, 0.0F);

    const ScratchArray<float> q(key_size_);
    const ScratchArray<float> k(key_size_);
    const ScratchArray<float> values(value_size_);
    for (std::int64_t token = 0; token < tokens_; ++token) {
      const std::int64_t own = (((batch * tokens_) + token) * heads_) + head;
      if (token < length) {
        const std::int64_t key = own / (heads_ / k_.size(2));
        read_unit_vector(q_, key, 1 / std::sqrt(static_cast<float>(key_size_)), q.data());
        read_unit_vector(k_, key, 1, k.data());
        v_.read(row_range(own, value_size_), values.data());
        simd::delta_step({q.data(), k.data(), key_size_, std::exp(gates_.element<float>(own)),
                          betas_.element<float>(own)},
                         state, values.data(), value_size_);
      } else {
        std::fill_n(values.data(), value_size_, 0.0F);
      }
      out_.write(row_range(own, value_size_), values.data());
    }
  }

  void read_unit_vector(const Array& from, std::int64_t row, float scale, float* to) const {
    from.read(row_range(row, key_size_), to);
    const float squares = simd::dot(to, to, key_size_) + ops::DeltaRule::kEpsilon;
    simd::rescale(to, 0, scale / std::sqrt(squares), to, key_size_);
  }

  Array q_, k_, v_, gates_, betas_, states_, spans_, slots_, out_;
  std::int64_t tokens_, heads_, key_size_, value_size_;
};

}  // namespace

Job bind_delta_rule(const Binding& binding) { return DeltaRule(binding); }

}  // namespace weft::cpu
