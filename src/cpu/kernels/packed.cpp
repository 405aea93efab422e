#include "ops/packed.h"

#include "cpu/kernels/kernels.h"
#include "cpu/memory.h"
#include "cpu/simd/packed.h"

namespace weft::cpu {

Job bind_unpack(const Binding& binding) {
  const ops::Packing& packing = binding.op<ops::Unpack>().packing;
  const simd::PackedRows all{packing.format, packing.width, binding.input(0).matrix(0, 0, 1)};
  return [all, output = binding.output(0).matrix(0, 0, 1)](ThreadPool& pool) {
    parallel_parts(pool, all.words.rows, rows_per_grain(all.width), [&](Range rows) {
      const ScratchMatrix weights(rows.size(), all.width);
      simd::decode(all.with_rows(rows), {0, all.width}, weights);
      store(weights, output.with_rows(rows));
    });
  };
}

}  // namespace weft::cpu
