#include "ops/delta_rule.h"

#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "ops/common.h"
#include "ops/view.h"

namespace weft::ops {
namespace {

constexpr std::int64_t kChunk = 64;

/// The row less the column of each element of matrices [..., C, C], in blocks of `size`.
Tensor below_diagonal(const Tensor& x, std::int64_t size = 1) {
  const auto block = [&](int axis) {
    return quotient(indices(x.shape(), x.rank() + axis, DType::I32, x.device()), size);
  };
  return block(-2) - block(-1);
}

/// L [..., C, C], zero from the diagonal up and with C a power of two → X = (I + L)⁻¹.
struct UnitLowerInverse final : graph::Op {
  [[nodiscard]] std::string describe() const override { return "unit_lower_inverse"; }
  [[nodiscard]] Types infer(const Types& inputs) const override { return inputs; }

  [[nodiscard]] Tensors gradient(const Tensors& /*inputs*/, const Tensors& outputs,
                                 const Tensors& cotangents) const override {
    const Tensor turned = transpose(outputs[0]);
    return {-product(product(turned, cotangents[0]), turned)};
  }

  // Each round joins the inverses of two diagonal blocks, A⁻¹ and D⁻¹, into one of twice the size,
  // whose corner is -D⁻¹ C A⁻¹. A series in the powers of L would take no more products, but its
  // terms grow huge where keys repeat.
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override {
    const Tensor& lower = inputs[0];
    Tensor inverse = cast(equal(below_diagonal(lower), 0), lower.dtype());
    for (std::int64_t size = 1; size < lower.size(-1); size *= 2) {
      const Tensor corners = where(
          logical_and(equal(below_diagonal(lower, 2 * size), 0), below_diagonal(lower, size) > 0),
          lower, 0);
      inverse = inverse - (size == 1 ? corners : product(inverse, product(corners, inverse)));
    }
    return {inverse};
  }
};

Tensor unit_length(const Tensor& x) {
  return x * rsqrt(sum(square(x), {-1}, true) + DeltaRule::kEpsilon);
}

/// [B, T, G, D] as [chunks, B · H, C, D], with each head repeated and the last chunk filled with
/// zeros.
Tensor in_chunks(const Tensor& x, std::int64_t chunk, std::int64_t heads) {
  const std::int64_t chunks = ceil_div(x.size(1), chunk);
  const Tensor padded = pad(x, 1, 0, (chunks * chunk) - x.size(1));
  const Tensor groups = permute(
      reshape(padded, {x.size(0), chunks, chunk, x.size(2), 1, x.size(3)}), {1, 0, 3, 4, 2, 5});
  Shape repeated = groups.shape();
  repeated[3] = heads / x.size(2);
  return reshape(broadcast_to(groups, repeated), {chunks, x.size(0) * heads, chunk, x.size(3)});
}

// Within a chunk, let γ be the running sum of g, and S the state [Dk, Dv] before it. What token i
// writes, u = β · (v - what the state gives for its key), depends on the writes before it:
//
//   u[i] + Σ β[i] · exp(γ[i] - γ[j]) · k[i]·k[j] · u[j] = β[i] · (v[i] - exp(γ[i]) · k[i] S)
//
// over j < i. Those triangular systems are solved for all chunks at once. Only S is then carried
// from chunk to chunk. The results are the output [B, T, H, Dv] and the last S [B · H, Dk, Dv].
Tensors by_chunks(const Tensors& inputs, Tensor state) {
  const Shape& shape = inputs[2].shape();
  const auto chunk = std::min<std::int64_t>(std::bit_ceil<std::uint64_t>(shape[1]), kChunk);
  const auto chunked = [&](const Tensor& x) { return in_chunks(x, chunk, shape[2]); };
  const Tensor q = chunked(unit_length(inputs[0]) / std::sqrt(inputs[0].size(3)));
  const Tensor k = chunked(unit_length(inputs[1]));
  const Tensor gamma = cumulative_sum(chunked(unsqueeze(inputs[3], 3)), 2);
  const Tensor beta = chunked(unsqueeze(inputs[4], 3));

  const Tensor gaps = gamma - transpose(gamma);
  const Tensor decays = exp(where(below_diagonal(gaps) >= 0, gaps, -1e30));
  const Tensor overlaps =
      where(below_diagonal(gaps) > 0, product(k, transpose(k)) * decays * beta, 0);
  const Tensor solver = graph::make<UnitLowerInverse>({overlaps}) * transpose(beta);
  const Tensor last_gamma = slice(gamma, 2, chunk - 1, chunk);

  const auto by_chunk = [](const Tensor& x) {
    Tensors parts = split(x, 0, Shape(x.size(0), 1));
    for (Tensor& part : parts) part = squeeze(part, 0);
    return parts;
  };
  const Tensors values = by_chunk(product(solver, chunked(inputs[2])));
  const Tensors readers = by_chunk(product(solver * transpose(exp(gamma)), k));
  const Tensors writers = by_chunk(k * exp(last_gamma - gamma));
  const Tensors kept = by_chunk(exp(last_gamma));
  Tensors states;
  Tensors writes;
  for (std::size_t i = 0; i < values.size(); ++i) {
    states.push_back(state);
    writes.push_back(values[i] - product(readers[i], state));
    state = product(transpose(writers[i]), writes[i]) + state * kept[i];
  }

  const Tensor out = product(q, stack(states)) * exp(gamma) +
                     product(product(q, transpose(k)) * decays, stack(writes));
  const Tensor by_token =
      permute(reshape(out, {-1, shape[0], shape[2], chunk, shape[3]}), {1, 0, 3, 2, 4});
  return {slice(flatten(by_token, 1, 2), 1, 0, shape[1]), state};
}

}  // namespace

std::string DeltaRule::describe() const { return continues ? "delta_rule(state)" : "delta_rule"; }

Types DeltaRule::infer(const Types& inputs) const {
  const Shape& q = inputs[0].shape;
  const Shape& v = inputs[2].shape;
  const DType dtype = inputs[0].dtype;
  const bool has_heads = q.size() == 4 && v.size() == 4 && element_count(q) > 0 &&
                         inputs[1] == inputs[0] && v[0] == q[0] && v[1] == q[1] && v[2] % q[2] == 0;
  require_inputs(has_heads && is_floating(dtype) && !is_half(dtype) && inputs[2].dtype == dtype &&
                     inputs[3] == Type{{v[0], v[1], v[2]}, dtype} && inputs[4] == inputs[3] &&
                     (!continues || fits_recurrence(inputs, {v[2], v[3], q[3]})),
                 describe(),
                 "q and k [B, T, G, Dk], v [B, T, H, Dv] where G divides H, and gates [B, T, H]",
                 inputs);
  return continues ? Types{inputs[2], inputs[kStates]} : Types{inputs[2]};
}

Tensors DeltaRule::composite(const Tensors& inputs) const {
  const Tensor& v = inputs[2];
  if (!continues) {
    const Shape state{v.size(0) * v.size(2), inputs[0].size(3), v.size(3)};
    return {by_chunks(inputs, zeros(state, v.dtype(), v.device()))[0]};
  }
  // A token of zeros changes nothing, and gives zeros.
  const RecurrentInputs recurrent(inputs);
  const Tensor is_real =
      unsqueeze(arange(v.size(1), DType::I32, v.device()) < recurrent.lengths(), 2);
  Tensors real(inputs.begin(), inputs.begin() + kStates);
  for (Tensor& x : real) x = where(x.rank() == 4 ? unsqueeze(is_real, 3) : is_real, x, 0);
  const Tensor initial = cast(recurrent.initial(), v.dtype());
  const Tensors results = by_chunks(real, transpose(flatten(initial, 0, 1)));
  return {results[0], recurrent.updated(reshape(transpose(results[1]), initial.shape()))};
}

std::optional<graph::Overwrite> DeltaRule::overwrite() const {
  if (!continues) return std::nullopt;
  return graph::Overwrite{.input = kStates, .output = 1};
}

Tensor delta_rule(Tensors inputs, const std::optional<Recurrence>& recurrence) {
  inputs = in_one_family(inputs);
  for (Tensor& x : inputs) x = widen(x);
  if (recurrence) return recurrence->apply(std::make_shared<DeltaRule>(true), inputs);
  // The gradient holds some twenty tensors of v's size at once. Heads do not depend on each other,
  // so a large one goes in two halves.
  constexpr std::int64_t kLarge = 1 << 23;
  const int parts = inputs[2].count() >= kLarge && inputs[0].size(2) % 2 == 0 ? 2 : 1;
  std::vector<Tensors> shares(parts);
  for (const Tensor& x : inputs) {
    const Tensors own = split(x, 2, Shape(parts, x.size(2) / parts));
    for (int i = 0; i < parts; ++i) shares[i].push_back(own[i]);
  }
  Tensors results;
  for (const Tensors& share : shares) results.push_back(graph::make<DeltaRule>(share, false));
  return concatenate(results, 2);
}

}  // namespace weft::ops
