#include "gpu/kernels/gemm.h"
#include "ops/matmul.h"

namespace weft::gpu {
namespace {

using Kind = ops::ExpertProduct::Kind;

bool is_long(const compiler::Formula& epilogue) {
  using ops::Scalar;
  return std::ranges::any_of(epilogue.terms, [](const compiler::Term& term) {
    constexpr std::array kLong{Scalar::Gelu,      Scalar::GeluSlope, Scalar::Silu,
                               Scalar::SiluSlope, Scalar::Erf,       Scalar::Hash};
    return term.kind == compiler::Term::Kind::Apply && std::ranges::count(kLong, term.function) > 0;
  });
}

ops::Leeway leeway_in(const graph::Op& op) {
  if (const ops::Packing* packing = ops::packing_in(op)) return packing->leeway;
  const auto* matmul = op.as<ops::Matmul>();
  return matmul ? matmul->leeway : ops::Leeway::None;
}

/// The first of the matrices [E, rows, columns].
View first_matrix(View all) {
  all.shape.erase(all.shape.begin());
  all.strides.erase(all.strides.begin());
  return all;
}

}  // namespace

Product::Product(const Task& task)
    : a(task.inputs[0]),
      b(task.inputs[1]),
      packing(ops::packing_in(*task.op)),
      packed_along_n(task.op->as<ops::PackedMatmulGradient>() != nullptr),
      leeway(leeway_in(*task.op)),
      has_long_epilogue(task.epilogue && is_long(*task.epilogue)),
      batch_axes(static_cast<int>(a.shape.size()) - 2),
      batch(element_count({a.shape.begin(), a.shape.begin() + batch_axes})),
      m(a.shape[batch_axes]),
      n(task.outputs[0].shape.back()),
      k(a.shape.back()) {
  const auto* op = task.op->as<ops::ExpertProduct>();
  if (!op) return;
  experts = Experts{op->kind, task.inputs[2]};
  if (op->kind == Kind::WeightGradient) {
    a = a.transposed(0, 1);
    std::swap(m, k);
    batch = experts->count = task.outputs[0].shape[0];
    return;
  }
  packed_along_n = packing && op->kind == Kind::InputGradient;
  experts->matrices = packing || op->kind == Kind::InputGradient ? b : b.transposed(1, 2);
  experts->count = b.shape[0];
  b = first_matrix(experts->matrices);
  if (op->kind != Kind::Gathered) return;
  batch = experts->selection.count();
  m = 1;
}

double Product::flops() const {
  const bool shares_k = experts && experts->kind == Kind::WeightGradient;
  return 2.0 * static_cast<double>((shares_k ? 1 : batch) * m) * static_cast<double>(n * k);
}

std::string Product::describe_operands() const {
  const auto operand = [](const View& view) {
    return concat(view.dtype, view.strides.back() == 1 ? "" : "ᵀ");
  };
  return concat(operand(a), "·", packing ? packing->name : operand(b),
                packed_along_n ? " by rows" : "");
}

std::string Product::describe() const {
  return concat(batch > 1 ? concat(batch, "×") : "", m, "×", n, "×", k, " ", describe_operands(),
                experts ? concat(" of ", experts->count, " experts") : "",
                patches ? concat(" of patches of ", patches->image.shape[4], " in ",
                                 patches->spec.windows[1].describe())
                        : "");
}

// A router that was trained to balance its load still gives some experts several times the share
// of others. Here the shares run from a quarter of the mean to seven quarters.
std::vector<Choice::Input> Product::typical_inputs() const {
  if (!experts) return {};
  std::vector<std::int32_t> values(experts->selection.count());
  const std::int64_t pairs = experts->kind == Kind::WeightGradient ? k : m;
  std::int64_t shares = 0;
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = static_cast<std::int32_t>(
        experts->kind == Kind::Gathered ? i % experts->count
                                        : std::min(shares * pairs / (4 * experts->count), pairs));
    shares += 1 + (i % 7);
  }
  return {{experts->selection, values}};
}

}  // namespace weft::gpu
