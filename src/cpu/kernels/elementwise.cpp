#include "cpu/formula.h"
#include "cpu/kernels/kernels.h"

namespace weft::cpu {

Job bind_elementwise(const Binding& binding) {
  const compiler::Formula& source = *binding.task.epilogue;
  return [formula = Formula(source, binding.memory), count = source.count](ThreadPool& pool) {
    // Larger parts make longer streams, and spread the cost of an evaluator.
    const std::int64_t grains =
        std::clamp<std::int64_t>(count / kGrain / pool.threads() / 8, 1, 16);
    parallel_parts(pool, count, grains * kGrain,
                   [&](Range part) { Formula::Evaluator(formula).run_ahead(part); });
  };
}

}  // namespace weft::cpu
