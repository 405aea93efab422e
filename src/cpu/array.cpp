#include "cpu/array.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/half.h"

namespace weft::cpu {
namespace {

/// Strided halves are converted through a contiguous batch of this many.
constexpr std::int64_t kHalfBatch = 64;

template <std::int64_t Bytes>
void copy_strided(const void* from, std::int64_t from_stride, void* to, std::int64_t to_stride,
                  std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(static_cast<std::byte*>(to) + i * to_stride * Bytes,
                static_cast<const std::byte*>(from) + i * from_stride * Bytes, Bytes);
  }
}

void copy_values(DType dtype, const void* from, std::int64_t from_stride, void* to,
                 std::int64_t to_stride, std::int64_t count) {
  if (from_stride == 1 && to_stride == 1) {
    if (to != from) std::memmove(to, from, count * value_bytes(dtype));
  } else if (value_bytes(dtype) == 8) {
    copy_strided<8>(from, from_stride, to, to_stride, count);
  } else {
    copy_strided<4>(from, from_stride, to, to_stride, count);
  }
}

void widen(DType dtype, std::span<const std::uint16_t> from, std::span<float> to) {
  dtype == DType::F16 ? f16_to_f32(from, to) : bf16_to_f32(from, to);
}

void narrow(DType dtype, std::span<const float> from, std::span<std::uint16_t> to) {
  dtype == DType::F16 ? f32_to_f16(from, to) : f32_to_bf16(from, to);
}

void read_run(DType dtype, const void* from, std::int64_t stride, void* to, std::int64_t count) {
  if (stride == 0) {
    read_run(dtype, from, 1, to, 1);
    return repeat_first(dtype, to, count);
  }
  if (!is_half(dtype)) return copy_values(dtype, from, stride, to, 1, count);

  const auto* halves = static_cast<const std::uint16_t*>(from);
  const std::span floats(static_cast<float*>(to), count);
  if (stride == 1) return widen(dtype, {halves, floats.size()}, floats);
  Range{0, count}.for_each_part(kHalfBatch, [&](Range part) {
    std::array<std::uint16_t, kHalfBatch> batch;
    copy_strided<2>(halves + part.begin * stride, stride, batch.data(), 1, part.size());
    widen(dtype, std::span(batch).first(part.size()), floats.subspan(part.begin, part.size()));
  });
}

void write_run(DType dtype, const void* from, void* to, std::int64_t stride, std::int64_t count) {
  if (!is_half(dtype)) return copy_values(dtype, from, 1, to, stride, count);

  const std::span floats(static_cast<const float*>(from), count);
  auto* halves = static_cast<std::uint16_t*>(to);
  if (stride == 1) return narrow(dtype, floats, {halves, floats.size()});
  Range{0, count}.for_each_part(kHalfBatch, [&](Range part) {
    std::array<std::uint16_t, kHalfBatch> batch;
    narrow(dtype, floats.subspan(part.begin, part.size()), std::span(batch).first(part.size()));
    copy_strided<2>(batch.data(), 1, halves + part.begin * stride, stride, part.size());
  });
}

}  // namespace

Array::Array(const compiler::View& view, Memory memory)
    : view_(view), slot_(view.exists() ? memory[view.slot] : nullptr) {
  // A view without a slot may have no strides either.
  if (view.strides.size() == view.shape.size()) flat_ = view.coalesced();
}

std::int64_t Array::address(std::int64_t index) const {
  std::int64_t address = flat_.offset;
  for (std::size_t axis = flat_.shape.size() - 1; axis > 0; --axis) {
    address += index % flat_.shape[axis] * flat_.strides[axis];
    index /= flat_.shape[axis];
  }
  return address + index * flat_.strides[0];
}

std::byte* Array::pointer(std::int64_t index) const {
  return slot_ + address(index) * size_of(dtype());
}

/// A run is a part of the range that has one stride.
template <class Body>
void Array::for_each_run(Range range, const Body& body) const {
  if (flat_.shape.size() == 1 && range.size() > 0) return body(range, flat_.strides[0]);
  const std::int64_t length = flat_.shape.back();
  std::int64_t run_end = (range.begin / length + 1) * length;
  for (std::int64_t begin = range.begin; begin < range.end; begin = run_end, run_end += length) {
    body(Range{begin, std::min(run_end, range.end)}, flat_.strides.back());
  }
}

void Array::read(Range range, void* values) const {
  for_each_run(range, [&](Range run, std::int64_t stride) {
    auto* to = static_cast<std::byte*>(values) + (run.begin - range.begin) * value_bytes(dtype());
    read_run(dtype(), pointer(run.begin), stride, to, run.size());
  });
}

void Array::write(Range range, const void* values) const {
  if (!exists()) return;
  for_each_run(range, [&](Range run, std::int64_t stride) {
    const std::int64_t done = (run.begin - range.begin) * value_bytes(dtype());
    write_run(dtype(), static_cast<const std::byte*>(values) + done, pointer(run.begin), stride,
              run.size());
  });
}

void* Array::borrow(Range range) const {
  if (is_half(dtype()) || flat_.strides.back() != 1) return nullptr;
  const std::int64_t length = flat_.shape.back();
  const bool is_one_run = flat_.shape.size() == 1 || range.begin % length + range.size() <= length;
  return is_one_run ? pointer(range.begin) : nullptr;
}

void Array::addresses(Range range, std::uint32_t* values) const {
  for_each_run(range, [&](Range run, std::int64_t stride) {
    const std::int64_t first = address(run.begin);
    for (std::int64_t i = 0; i < run.size(); ++i) {
      *values++ = static_cast<std::uint32_t>(first + i * stride);
    }
  });
}

Matrix Array::matrix(std::int64_t first, int row_axis, int column_axis) const {
  if (!exists()) return {nullptr, dtype(), size(row_axis), size(column_axis), 0, 0};
  return {pointer(first),          dtype(),
          size(row_axis),          size(column_axis),
          view_.strides[row_axis], view_.strides[column_axis]};
}

void store(const Matrix& from, const Matrix& to) {
  if (to.data == nullptr) return;
  for (std::int64_t row = 0; row < to.rows; ++row) {
    write_run(to.dtype, from.at(row), to.at(row), to.column_stride, to.columns);
  }
}

void repeat_first(DType dtype, void* values, std::int64_t count) {
  auto* bytes = static_cast<std::byte*>(values);
  const std::int64_t total = count * value_bytes(dtype);
  for (std::int64_t done = value_bytes(dtype); done < total; done *= 2) {
    std::memcpy(bytes + done, bytes, std::min(done, total - done));
  }
}

}  // namespace weft::cpu
