#include "gpu/kernels/head_row.h"

#include "gpu/kernels/rounding.h"

namespace weft::gpu {

HeadRow HeadRow::only_if(Bool condition) const {
  HeadRow row = *this;
  row.stored_ = stored_.only_if(condition);
  return row;
}

std::vector<F32> HeadRow::load_run(U32 element, int count) const {
  if (!bytes_) return stored_.load_run(element, count);
  const U32 words(stored_.load_any(element / 4, count / 4));
  const F32 scale =
      F32::from_bits(stored_.only_if(element < bytes_->size)
                         .load_any(element / ops::ByteHead::kGroup + bytes_->first_scale()));
  std::vector<F32> quads(count / 4);
  for (int i = 0; i < count / 4; ++i) quads[i] = byte_values(words[i]) * scale;
  return quads;
}

U32 HeadRow::load_halves(U32 element, DType half) const {
  if (!bytes_) return stored_.load_halves(element, half);
  const std::vector<F32> quads = load_run(element, 8);
  return U32::of({pack_halves(quads[0], half, Tie::Either), pack_halves(quads[1], half, Tie::Either)});
}

void HeadRow::store_bytes(U32 element, const std::vector<U32>& words, F32 scale) const {
  for (std::size_t i = 0; i < words.size(); i += 2) {
    stored_.only_if(element + 4 * i < bytes_->size)
        .store(element / 4 + i, U32::of({words[i], words[i + 1]}));
  }
  stored_.only_if(element < bytes_->size && equal(element % ops::ByteHead::kGroup, 0))
      .store(element / ops::ByteHead::kGroup + bytes_->first_scale(), U32::from_bits(scale));
}

}  // namespace weft::gpu
