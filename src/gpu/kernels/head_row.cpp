#include "gpu/kernels/head_row.h"

#include "gpu/kernels/rounding.h"

namespace weft::gpu {

HeadRow HeadRow::only_if(Bool condition) const {
  HeadRow row = *this;
  row.stored_ = stored_.only_if(condition);
  return row;
}

std::vector<Expr> HeadRow::fetch_bytes(U32 element, int count) const {
  const U32 scale = element / ops::ByteHead::kGroup + bytes_->first_scale();
  return {stored_.load_any(element / 4, count / 4),
          stored_.only_if(element < bytes_->size).load_any(scale)};
}

std::vector<F32> HeadRow::load_run(U32 element, int count) const {
  return bytes_ ? decode(fetch_bytes(element, count)) : stored_.load_run(element, count);
}

std::vector<Expr> HeadRow::fetch(U32 element) const {
  if (bytes_) return fetch_bytes(element, 8);
  if (is_half(stored_.dtype())) return {stored_.load_halves(element, stored_.dtype())};
  return {stored_.load(element, 4), stored_.load(element + 4, 4)};
}

std::vector<F32> HeadRow::decode(const std::vector<Expr>& fetched) const {
  if (stored_.dtype() == DType::F32) return {F32(fetched[0]), F32(fetched[1])};
  const U32 words(fetched[0]);
  if (!bytes_) {
    return {unpack_halves(U32::of({words[0], words[1]}), stored_.dtype()),
            unpack_halves(U32::of({words[2], words[3]}), stored_.dtype())};
  }
  std::vector<F32> quads(words.lanes());
  for (int i = 0; i < words.lanes(); ++i) {
    quads[i] = byte_values(words[i]) * F32::from_bits(fetched[1]);
  }
  return quads;
}

U32 HeadRow::load_halves(U32 element, DType half) const {
  if (!bytes_) return stored_.load_halves(element, half);
  const std::vector<F32> quads = load_run(element, 8);
  return U32::of(
      {pack_halves(quads[0], half, Tie::Either), pack_halves(quads[1], half, Tie::Either)});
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
