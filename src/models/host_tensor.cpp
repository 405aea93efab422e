#include "models/host_tensor.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "formats/gguf.h"
#include "quant/rows.h"
#include "quant/types.h"

namespace weft::models {
namespace {

using Words = std::vector<std::uint32_t>;

/// The most weights that are f32 at once, on their way from one encoding to another.
constexpr std::size_t kBand = std::size_t{1} << 22U;

std::size_t row_bytes(const Encoding& encoding, std::int64_t width) {
  const auto* type = std::get_if<BlockType>(&encoding);
  return type ? quant::row_bytes(*type, width) : width * size_of(std::get<DType>(encoding));
}

/// Fills `values` with whole rows of `stored`, from `first_row` on.
void read_rows(const StoredTensor& stored, std::size_t first_row, std::span<float> values,
               ThreadPool& pool) {
  const std::int64_t width = stored.shape.back();
  const std::size_t stride = stored.bytes.size() / (element_count(stored.shape) / width);
  const Bytes rows = stored.bytes.subspan(first_row * stride, values.size() / width * stride);
  if (const auto type = quant::type_named(stored.type)) {
    quant::decode(*type, width, rows, values, pool);
    return;
  }
  StoredTensor{stored.name, stored.type, {std::ssize(values)}, rows}.read(
      DType::F32, std::as_writable_bytes(values));
}

Words random_words(const nn::ParameterSpec& spec, BlockType type, std::uint64_t seed,
                   ThreadPool& pool) {
  const Shape shape = spec.held_shape();
  Words words(element_count(shape) / shape.back() * quant::row_words(type, shape.back()));
  quant::pack_random(type, shape.back(), spec.deviation, key_of(spec, seed), words, pool);
  return words;
}

QuantizedMatrix upload_words(const Words& words, BlockType type, const Shape& shape,
                             const Device& device) {
  const Shape packed{element_count(shape) / shape.back(), quant::row_words(type, shape.back())};
  return {from_bytes(std::as_bytes(std::span(words)), packed, DType::U32, device), type,
          shape.back()};
}

/// A 16-bit type is itself. All others pass through f32 on the host.
DType host_dtype(const Encoding& encoding) {
  const auto* dtype = std::get_if<DType>(&encoding);
  return dtype && is_half(*dtype) ? *dtype : DType::F32;
}

}  // namespace

std::uint32_t key_of(const nn::ParameterSpec& spec, std::uint64_t seed) {
  auto key = hash(static_cast<std::uint32_t>(seed), static_cast<std::uint32_t>(seed >> 32U));
  for (const char c : spec.name) key = hash<std::uint32_t>(key, static_cast<unsigned char>(c));
  return key;
}

std::string stored_type_of(const Encoding& encoding) {
  if (const auto* type = std::get_if<BlockType>(&encoding)) return weft::stored_type_of(*type);
  return std::string(weft::stored_type_of(host_dtype(encoding)));
}

HostTensor::HostTensor(std::string name, const Encoding& encoding, Shape shape)
    : stored_{std::move(name), stored_type_of(encoding), std::move(shape)},
      owned_(row_count() * row_bytes(encoding, width())) {
  stored_.bytes = owned_;
}

std::size_t HostTensor::row_count() const { return element_count(stored_.shape) / width(); }

Encoding HostTensor::encoding() const {
  if (const auto type = quant::type_named(stored_.type)) return *type;
  if (stored_.holds(DType::BF16)) return DType::BF16;
  return stored_.holds(DType::F16) ? DType::F16 : DType::F32;
}

template <class Source>
void HostTensor::fill(const Encoding& encoding, ThreadPool& pool, const Source& source) {
  const std::size_t band = std::clamp<std::size_t>(kBand / width(), 1, row_count());
  const std::size_t stride = row_bytes(encoding, width());
  std::vector<float> buffer(band * width());
  for (std::size_t first = 0; first < row_count(); first += band) {
    const std::size_t rows = std::min(band, row_count() - first);
    const std::span values(buffer.data(), rows * width());
    const std::span out(&owned_[first * stride], rows * stride);
    source(first, values);
    if (const auto* type = std::get_if<BlockType>(&encoding)) {
      quant::encode(*type, width(), values, out, pool);
    } else {
      StoredTensor{stored_.name, "F32", {std::ssize(values)}, std::as_bytes(values)}.read(
          std::get<DType>(encoding), out);
    }
  }
}

HostTensor HostTensor::random(const nn::ParameterSpec& spec, const Encoding& encoding,
                              std::uint64_t seed, ThreadPool& pool) {
  HostTensor result(spec.name, encoding, spec.held_shape());
  const std::int64_t width = result.width();
  if (const auto* type = std::get_if<BlockType>(&encoding)) {
    quant::unpack(*type, width, random_words(spec, *type, seed, pool), result.owned_, pool);
    return result;
  }
  // Uniform numbers cost far less than normal ones. Those within ±1/2 have the variance 1/12.
  const float spread = spec.deviation * std::sqrt(12.0F);
  const std::uint32_t key = key_of(spec, seed);
  result.fill(encoding, pool, [&](std::size_t first_row, std::span<float> values) {
    pool.parallel_for(std::ssize(values) / width, [&](std::int64_t row) {
      std::uint32_t counter = hash(key, static_cast<std::uint32_t>(first_row + row));
      for (float& value : values.subspan(row * width, width)) {
        const auto draw = static_cast<std::int32_t>(hash(key, counter++) >> kUniformShift);
        value = spec.mean + (spread * ((static_cast<float>(draw) * kUniformStep) - 0.5F));
      }
    });
  });
  return result;
}

// GGUF has a block's first 16 codes in its low nibbles, where transformers has every other code.
HostTensor HostTensor::from_mxfp4(const StoredTensor& codes, const StoredTensor& exponents,
                                  const Shape& shape, ThreadPool& pool) {
  constexpr std::size_t kCodeBytes = 16;
  HostTensor result(codes.name, BlockType::MXFP4, shape);
  const StoredTensor all_codes = codes.in_memory();
  const StoredTensor all_exponents = exponents.in_memory();
  const std::size_t blocks = all_exponents.bytes.size() / result.row_count();
  pool.parallel_for(static_cast<std::int64_t>(result.row_count()), [&](std::size_t row) {
    for (std::size_t block = row * blocks; block < (row + 1) * blocks; ++block) {
      const auto code = [&](std::size_t i) {
        return (all_codes.bytes[(block * kCodeBytes) + (i / 2)] >> (i % 2 * 4)) & std::byte{0xF};
      };
      std::byte* out = &result.owned_[block * (1 + kCodeBytes)];
      *out++ = all_exponents.bytes[block];
      for (std::size_t i = 0; i < kCodeBytes; ++i) out[i] = code(i) | code(i + kCodeBytes) << 4U;
    }
  });
  return result;
}

void HostTensor::recode(const Encoding& encoding, ThreadPool& pool,
                        std::optional<nn::ColumnOrder> order) {
  const bool stays = std::holds_alternative<BlockType>(encoding) && encoding == this->encoding();
  const nn::ColumnOrder wanted = order.value_or(stays ? columns_ : nn::ColumnOrder());
  if (const nn::ColumnOrder held = columns_; held != wanted) {
    convert(DType::F32, pool);
    // Takes each row as a table of runs with that many rows, and transposes the table.
    const auto transpose_runs = [&](std::int64_t rows, std::int64_t run) {
      gather(stored_.shape, run, [rows, runs = width() / run](std::int64_t i) {
        return i - (i % runs) + (i % rows * (runs / rows)) + (i % runs / rows);
      });
    };
    if (held.groups > 1) transpose_runs(width() / held.run / held.groups, held.run);
    if (wanted.groups > 1) transpose_runs(wanted.groups, wanted.run);
  }
  convert(encoding, pool);
  columns_ = wanted;
}

void HostTensor::convert(const Encoding& encoding, ThreadPool& pool) {
  if (stored_.type == stored_type_of(encoding)) return;
  HostTensor result(stored_.name, encoding, stored_.shape);
  if (std::holds_alternative<DType>(encoding) && !quant::type_named(stored_.type)) {
    stored_.read(std::get<DType>(encoding), result.owned_);
  } else {
    result.fill(encoding, pool, [&](std::size_t first_row, std::span<float> values) {
      read_rows(stored_, first_row, values, pool);
    });
  }
  *this = std::move(result);
}

std::vector<float> HostTensor::values() const {
  std::vector<float> values(element_count(stored_.shape));
  stored_.read(DType::F32, std::as_writable_bytes(std::span(values)));
  return values;
}

void HostTensor::assign(std::span<const float> values) {
  const Bytes bytes = std::as_bytes(values);
  owned_.assign(bytes.begin(), bytes.end());
  stored_.bytes = owned_;
}

void HostTensor::transpose(ThreadPool& pool) {
  if (quant::type_named(stored_.type)) convert(DType::F32, pool);
  const DType dtype = host_dtype(encoding());
  const Shape matrix(stored_.shape.end() - 2, stored_.shape.end());
  Shape shape = stored_.shape;
  std::swap(shape.end()[-2], shape.back());
  HostTensor result(stored_.name, dtype, shape);
  const std::size_t size = bytes_of(element_count(matrix));
  pool.parallel_for(element_count(shape) / element_count(matrix), [&](std::int64_t i) {
    StoredTensor{stored_.name, stored_.type, matrix, bytes().subspan(i * size, size)}.read(
        dtype, std::span(result.owned_).subspan(i * size, size), Orientation::Transposed);
  });
  *this = std::move(result);
}

std::size_t HostTensor::bytes_of(std::int64_t run) const { return row_bytes(encoding(), run); }

void HostTensor::gather(const Shape& shape, std::int64_t run, const Places& place) {
  HostTensor result(stored_.name, encoding(), shape);
  const std::size_t size = bytes_of(run);
  for (std::int64_t i = 0; i < element_count(shape) / run; ++i) {
    std::ranges::copy(bytes().subspan(place(i) * size, size), &result.owned_[i * size]);
  }
  *this = std::move(result);
}

void HostTensor::scatter(const HostTensor& part, std::int64_t run, const Places& place) {
  const std::size_t size = bytes_of(run);
  for (std::int64_t i = 0; i < element_count(part.stored_.shape) / run; ++i) {
    std::ranges::copy(part.bytes().subspan(i * size, size), &owned_[place(i) * size]);
  }
}

nn::Weight HostTensor::upload(const Device& device, ThreadPool& pool) const {
  const auto type = quant::type_named(stored_.type);
  if (!type) return from_bytes(bytes(), stored_.shape, host_dtype(encoding()), device);
  Words words(row_count() * quant::row_words(*type, width()));
  quant::pack(*type, width(), bytes(), words, pool);
  return {upload_words(words, *type, stored_.shape, device), columns_};
}

QuantizedMatrix random_matrix(const nn::ParameterSpec& spec, BlockType type, std::uint64_t seed,
                              const Device& device, ThreadPool& pool) {
  return upload_words(random_words(spec, type, seed, pool), type, spec.held_shape(), device);
}

}  // namespace weft::models
