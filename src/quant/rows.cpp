#include "quant/rows.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/half.h"
#include "quant/codebook.h"
#include "quant/codec.h"
#include "quant/encode.h"
#include "quant/types.h"

namespace weft::quant {
namespace {

/// About the fewest weights that are worth handing to a thread.
constexpr std::int64_t kGrain = 65536;
constexpr float kLargestHalf = 65504;

/// Rows in one of their three forms. `T` is const if they are only read.
template <class T>
class Rows {
 public:
  Rows(std::span<T> all, std::int64_t row_size) : all_(all), row_size_(row_size) {
    require(std::ssize(all) % row_size == 0, "Quantised rows of ", row_size * sizeof(T),
            " bytes each cannot fill ", all.size_bytes(), " bytes; pass whole rows.");
  }

  [[nodiscard]] std::int64_t count() const { return std::ssize(all_) / row_size_; }
  [[nodiscard]] std::span<T> row(std::int64_t index) const {
    return all_.subspan(index * row_size_, row_size_);
  }

 private:
  std::span<T> all_;
  std::int64_t row_size_;
};

/// Converts rows of one type and width, block by block.
class Converter {
 public:
  Converter(BlockType type, std::int64_t width)
      : info_(info_of(type)),
        codec_(codec_of(type)),
        width_(width),
        row_bytes_(row_bytes(type, width)),
        planes_(planes_of(info_.format, width)) {}

  /// The form of a row follows from its element type.
  template <class T>
  [[nodiscard]] Rows<T> rows(std::span<T> all) const {
    using Element = std::remove_const_t<T>;
    if (std::is_same_v<Element, float>) return {all, width_};
    return {all, std::is_same_v<Element, std::byte> ? row_bytes_ : planes_.end};
  }

  template <class From, class To>
  void convert(std::span<const From> from, std::span<To> to, ThreadPool& pool) const {
    const Rows source = rows(from);
    const Rows target = rows(to);
    require(source.count() == target.count(), "Converting ", source.count(), " rows of ",
            info_.name, " needs room for as many, not for ", target.count(), ".");
    if (info_.format.codebook != Codebook::None && !std::is_same_v<To, float>) {
      for (std::int64_t row = 0; row < source.count(); ++row) {
        std::ranges::fill(target.row(row), To{});
        std::memcpy(target.row(row).data(), source.row(row).data(), row_bytes_);
      }
      return;
    }
    fill(target, pool, [&](std::int64_t row) {
      return [this, line = source.row(row)](std::int64_t i, Block& block) { read(line, i, block); };
    });
  }

  /// `source_of(row)` gives the function that makes each block of that row.
  template <class To, class SourceOf>
  void fill(const Rows<To>& target, ThreadPool& pool, const SourceOf& source_of) const {
    const std::int64_t count = target.count();
    const std::int64_t share = ceil_div(kGrain, width_);
    const std::int64_t blocks = width_ / info_.block_size;
    pool.parallel_for(ceil_div(count, share), [&](std::int64_t part) {
      Block block;
      for (std::int64_t row = part * share; row < std::min(count, (part + 1) * share); ++row) {
        const auto source = source_of(row);
        const std::span<To> line = target.row(row);
        std::fill(line.begin(), line.end(), To{});
        for (std::int64_t i = 0; i < blocks; ++i) {
          source(i, block);
          write(block, i, line);
        }
      }
    });
  }

 private:
  void read(std::span<const std::byte> row, std::int64_t i, Block& block) const {
    codec_.read_stored(reinterpret_cast<const std::uint8_t*>(&row[i * info_.block_bytes]), block);
  }
  void write(const Block& block, std::int64_t i, std::span<std::byte> row) const {
    codec_.write_stored(block, reinterpret_cast<std::uint8_t*>(&row[i * info_.block_bytes]));
  }

  void read(std::span<const std::uint32_t> row, std::int64_t i, Block& block) const {
    codec_.read_packed(reinterpret_cast<const std::uint8_t*>(row.data()), planes_, i, block);
  }
  void write(const Block& block, std::int64_t i, std::span<std::uint32_t> row) const {
    codec_.write_packed(block, planes_, i, reinterpret_cast<std::uint8_t*>(row.data()));
  }

  void read(std::span<const float> row, std::int64_t i, Block& block) const {
    const auto weights = row.subspan(i * info_.block_size, info_.block_size);
    for (const float weight : weights) {
      if (std::abs(weight) <= kLargestHalf) continue;
      fail(ErrorKind::InvalidArgument, "The weight ", weight, " cannot be quantised to ",
           info_.name, "; weights must be finite and within ±", kLargestHalf, ".");
    }
    encoder_of(info_.type)(info_.format, weights, block);
  }
  void write(const Block& block, std::int64_t i, std::span<float> row) const {
    decode_block(info_.format, block, &row[i * info_.block_size]);
  }

  const TypeInfo& info_;
  const Codec& codec_;
  std::int64_t width_;
  std::int64_t row_bytes_;
  Planes planes_;
};

/// Any bits are a block of such a type. A sample of them tells which scale gives the deviation.
void fill_with_codebook(const TypeInfo& info, std::int64_t blocks, float deviation,
                        std::uint32_t key, const Rows<std::uint32_t>& rows, ThreadPool& pool) {
  constexpr int kSamples = 256;
  const Codebook codebook = info.format.codebook;
  std::vector<std::uint8_t> sample(info.block_bytes);
  std::vector<float> weights(info.block_size);
  double squares = 0;
  for (std::uint32_t i = 0; i < kSamples; ++i) {
    Block block;
    fill_codebook_block(codebook, hash(key, i), f32_to_f16(1), sample.data());
    read_codebook_block(codebook, sample.data(), block);
    decode_block(info.format, block, weights.data());
    for (const double weight : weights) squares += weight * weight;
  }
  const std::uint16_t scale =
      f32_to_f16(deviation / static_cast<float>(std::sqrt(squares / kSamples / info.block_size)));
  pool.parallel_for(rows.count(), [&](std::int64_t row) {
    std::ranges::fill(rows.row(row), 0);
    auto* bytes = reinterpret_cast<std::uint8_t*>(rows.row(row).data());
    for (std::int64_t i = 0; i < blocks; ++i) {
      const auto own = hash<std::uint32_t>(hash<std::uint32_t>(key, row), i);
      fill_codebook_block(codebook, own, scale | (own & 0x8000U), bytes + (i * info.block_bytes));
    }
  });
}

}  // namespace

void pack(BlockType type, std::int64_t width, std::span<const std::byte> from,
          std::span<std::uint32_t> to, ThreadPool& pool) {
  Converter(type, width).convert(from, to, pool);
}

void unpack(BlockType type, std::int64_t width, std::span<const std::uint32_t> from,
            std::span<std::byte> to, ThreadPool& pool) {
  Converter(type, width).convert(from, to, pool);
}

void decode(BlockType type, std::int64_t width, std::span<const std::byte> from,
            std::span<float> to, ThreadPool& pool) {
  Converter(type, width).convert(from, to, pool);
}

bool can_encode(BlockType type) { return encoder_of(type) != nullptr; }

void encode(BlockType type, std::int64_t width, std::span<const float> from,
            std::span<std::byte> to, ThreadPool& pool) {
  if (!can_encode(type)) {
    fail(ErrorKind::Unsupported, "Weft reads ", type,
         " but cannot quantise to it; choose q4_0, q5_0, q8_0, q4_k, q5_k, q6_k or mxfp4.");
  }
  Converter(type, width).convert(from, to, pool);
}

void pack_random(BlockType type, std::int64_t width, float deviation, std::uint32_t seed,
                 std::span<std::uint32_t> to, ThreadPool& pool) {
  const Converter converter(type, width);
  const TypeInfo& info = info_of(type);
  const std::uint32_t key = hash(seed, 0U);
  if (info.format.codebook != Codebook::None) {
    return fill_with_codebook(info, width / info.block_size, deviation, key, converter.rows(to),
                              pool);
  }
  const RandomBlocks random(info.format, deviation);
  converter.fill(converter.rows(to), pool, [&](std::int64_t row) {
    return [&, row_key = hash<std::uint32_t>(key, row)](std::int64_t i, Block& block) {
      random.fill(hash<std::uint32_t>(row_key, i), block);
    };
  });
}

}  // namespace weft::quant
