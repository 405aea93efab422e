#include "cpu/formula.h"
#include "cpu/kernels/kernels.h"

namespace weft::cpu {

Job bind_elementwise(const Binding& binding) {
  const compiler::Formula& source = *binding.task.epilogue;
  return [formula = Formula(source, binding.memory), count = source.count](ThreadPool& pool) {
    parallel_parts(pool, count, kGrain, [&](Range part) { Formula::Evaluator(formula).run(part); });
  };
}

}  // namespace weft::cpu
