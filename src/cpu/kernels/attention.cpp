#include "cpu/kernels/attention_head.h"
#include "cpu/kernels/kernels.h"

namespace weft::cpu {
namespace {

/// The inputs that attention shares with its gradient.
class Heads {
 public:
  /// The bias, the sequence ids and the dropout key, if any, start at input `first_option`.
  Heads(const Binding& binding, const ops::AttentionSpec& spec, int first_option)
      : spec_(spec),
        q_(binding.input(0)),
        k_(binding.input(1)),
        v_(binding.input(2)),
        bias_(spec.biased ? binding.input(first_option) : Array()),
        ids_(spec.packed ? binding.input(first_option + (spec.biased ? 1 : 0)) : Array()),
        key_(spec.dropout > 0 ? binding.input(binding.task.inputs.size() - 1) : Array()) {}

  [[nodiscard]] std::int64_t batches() const { return q_.size(0); }
  [[nodiscard]] std::int64_t queries() const { return q_.size(1); }
  [[nodiscard]] std::int64_t heads() const { return q_.size(2); }
  [[nodiscard]] std::int64_t groups() const { return k_.size(2); }

  /// Calls `body` with a head that is ready for the queries `wanted`.
  template <class Body>
  void with_head(std::int64_t batch, std::int64_t head, Range wanted, const Body& body) const {
    const std::int64_t group = head / (heads() / groups());
    const ScratchArray<std::int32_t> room(queries());
    const ScratchMatrix k(k_.size(1), k_.size(3));
    const ScratchMatrix v(k.rows, k.columns);
    const AttentionHead one{
        .spec = spec_,
        .q = head_matrix(q_, batch, head),
        .k = k,
        .v = v,
        .sequence_ids =
            ids_.exists() ? ids_.load(row_range(batch, queries()), room.data()) : nullptr,
        .dropout_key = key_.exists() ? key_.element<std::uint32_t>(0) : 0,
        .first_query = (batch * heads() + head) * queries(),
        .bias = bias_.exists() ? bias_.matrix((batch * heads() + head) * queries() * k.rows, 2, 3)
                               : Matrix(),
    };
    const Range keys = one.visible_keys(wanted);
    widen(head_matrix(k_, batch, group).with_rows(keys), k.with_rows(keys));
    widen(head_matrix(v_, batch, group).with_rows(keys), v.with_rows(keys));
    body(one);
  }

 private:
  ops::AttentionSpec spec_;
  Array q_;
  Array k_;
  Array v_;
  Array bias_;
  Array ids_;
  Array key_;
};

}  // namespace

Job bind_attention(const Binding& binding) {
  return [all = Heads(binding, binding.op<ops::Attention>().spec, 3), out = binding.output(0),
          log_sums = binding.output(1)](ThreadPool& pool) {
    const std::int64_t parts = ceil_div(all.queries(), kQueriesPerPart);
    pool.parallel_for(all.batches() * all.heads() * parts, [&](std::int64_t i) {
      const std::int64_t batch = i / parts / all.heads();
      const std::int64_t head = i / parts % all.heads();
      // The last queries see the most keys, and so go first.
      const Range queries = Range{0, all.queries()}.part(parts - 1 - i % parts, kQueriesPerPart);
      all.with_head(batch, head, queries, [&](const AttentionHead& one) {
        one.attend(queries, head_matrix(out, batch, head), log_sums);
      });
    });
  };
}

/// One thread takes all heads that share keys and values, and sums their gradients in order.
Job bind_attention_gradient(const Binding& binding) {
  return [all = Heads(binding, binding.op<ops::AttentionGradient>().spec, 6),
          out = binding.input(3), log_sums = binding.input(4), dout = binding.input(5),
          dq = binding.output(0), dk = binding.output(1),
          dv = binding.output(2)](ThreadPool& pool) {
    pool.parallel_for(all.batches() * all.groups(), [&](std::int64_t i) {
      const std::int64_t batch = i / all.groups();
      const std::int64_t group = i % all.groups();
      const ScratchMatrix dk_sums(dk.size(1), dk.size(3));
      const ScratchMatrix dv_sums(dv.size(1), dv.size(3));
      dk_sums.clear();
      dv_sums.clear();
      const Range heads = row_range(group, all.heads() / all.groups());
      for (std::int64_t head = heads.begin; head < heads.end; ++head) {
        all.with_head(batch, head, {0, all.queries()}, [&](const AttentionHead& one) {
          one.differentiate(head_matrix(out, batch, head), log_sums, head_matrix(dout, batch, head),
                            head_matrix(dq, batch, head), dk_sums, dv_sums);
        });
      }
      store(dk_sums, head_matrix(dk, batch, group));
      store(dv_sums, head_matrix(dv, batch, group));
    });
  };
}

}  // namespace weft::cpu
