#include "cpu/memory.h"

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "cpu/huge_pages.h"

namespace weft::cpu {
namespace {

/// The scratch memory of a thread, as a stack whose levels grow to what is asked of them.
struct ScratchStack {
  std::vector<Allocation> levels;
  std::size_t depth = 0;
};

thread_local ScratchStack scratch_stack;

/// Rows whose distance is a large power of two would compete for the same few cache sets.
std::int64_t padded_stride(std::int64_t columns) {
  const std::int64_t stride = round_up(columns, simd::tile_columns());
  return stride % 256 == 0 ? stride + 16 : stride;
}

}  // namespace

Allocation::Allocation(std::uint64_t bytes) : data_(allocate_pages(bytes), Free{bytes}) {
  if (data_) return;
  fail(ErrorKind::OutOfMemory, "The system refused ", bytes_text(bytes),
       " of memory; use a smaller model or batch.");
}

void Allocation::Free::operator()(std::byte* data) const { free_pages(data, bytes); }

Scratch::Scratch(std::uint64_t bytes) {
  auto& [levels, depth] = scratch_stack;
  if (depth == levels.size()) levels.emplace_back();
  if (levels[depth].bytes() < bytes) levels[depth] = Allocation(bytes);
  data_ = levels[depth++].data();
}

Scratch::~Scratch() { --scratch_stack.depth; }

void widen(const Matrix& from, const Matrix& to) {
  simd::pack(from, {to.at<float>(0), std::max(to.row_stride, to.columns)});
}

ScratchMatrix::ScratchMatrix(std::int64_t row_count, std::int64_t column_count)
    : Matrix(of(nullptr, row_count, column_count, padded_stride(column_count))),
      floats_(rows * row_stride) {
  data = reinterpret_cast<std::byte*>(floats_.data());
}

Matrix ScratchMatrix::load(const Matrix& from) const {
  widen(from, *this);
  return of(floats_.data(), from.rows, from.columns, row_stride);
}

Matrix ScratchMatrix::view(const Matrix& from) const {
  return from.dtype == DType::F32 && from.column_stride == 1 ? from : load(from);
}

void ScratchMatrix::clear() const { std::fill_n(floats_.data(), rows * row_stride, 0.0F); }

ScratchPanels::ScratchPanels(const Matrix& from) : ScratchPanels(from.rows, from.columns) {
  simd::pack(from, *this);
}

ScratchPanels::ScratchPanels(std::int64_t rows, std::int64_t columns)
    : Panels{nullptr, simd::tile_columns(), (rows + 1) * simd::tile_columns()},
      floats_(ceil_div(columns, width) * panel_stride) {
  // The spare row of each panel spreads the panels over the cache's sets.
  data = floats_.data();
  if (const std::int64_t rest = columns % width; rest != 0) {
    std::fill_n(from(0, columns - rest).data, panel_stride, 0.0F);
  }
}

}  // namespace weft::cpu
