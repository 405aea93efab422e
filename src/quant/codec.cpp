#include "quant/codec.h"

#include <numeric>
#include <utility>

#include "quant/codebook.h"
#include "quant/layouts.h"

namespace weft::quant {
namespace {

using Groups = Format::Groups;

/// A block in a GGUF file.
template <std::size_t Index>
class Stored {
 public:
  static void read(const std::uint8_t* bytes, Block& block) {
    read_fields<kLayout.codes, kSize>(bytes, block.codes.data());
    if constexpr (kFormat.low_bits == 8) flip_signs(block.codes.data());
    if constexpr (kFormat.groups != Groups::None) {
      std::array<std::uint8_t, 16> scales{};
      read_fields<kLayout.scales, kScales>(bytes, scales.data());
      for (int i = 0; i < kGroups; ++i) block.scales[i] = scales[i / kShare] - kLayout.scale_bias;
      read_fields<kLayout.offsets, kGroups>(bytes, block.offsets.data());
    }
    std::uint32_t factors = 0;
    std::memcpy(&factors, bytes + kLayout.factors_at, factor_bytes(kFormat));
    block.factors = factors ^ kOffsetSign;
  }

  static void write(const Block& block, std::uint8_t* bytes) {
    write_fields<kLayout.codes, kSize>(block.codes.data(), bytes);
    if constexpr (kFormat.low_bits == 8) flip_signs(bytes + kLayout.codes[0].at);
    if constexpr (kFormat.groups != Groups::None) {
      std::array<std::uint8_t, 16> scales{};
      for (int i = 0; i < kScales; ++i) scales[i] = block.scales[i * kShare] + kLayout.scale_bias;
      write_fields<kLayout.scales, kScales>(scales.data(), bytes);
      write_fields<kLayout.offsets, kGroups>(block.offsets.data(), bytes);
    }
    const std::uint32_t factors = block.factors ^ kOffsetSign;
    std::memcpy(bytes + kLayout.factors_at, &factors, factor_bytes(kFormat));
    if constexpr (kLayout.sums_at != 0) write_sums(block, bytes + kLayout.sums_at);
  }

 private:
  static constexpr Layout kLayout = layouts::kAll[Index];
  static constexpr Format kFormat = kLayout.info.format;
  static constexpr int kSize = block_size(kFormat);
  static constexpr int kGroups = group_count(kFormat);
  static constexpr int kShare = kLayout.shares_scales ? 2 : 1;
  static constexpr int kScales = kGroups / kShare;
  static constexpr std::uint32_t kOffsetSign = kLayout.subtracts_offset ? 1U << 31U : 0;

  template <std::array Fields, int All, std::size_t Next = 0>
  static void read_fields(const std::uint8_t* bytes, std::uint8_t* values) {
    read_field<Fields[Next], All>(bytes, values);
    if constexpr (Next + 1 < Fields.size()) read_fields<Fields, All, Next + 1>(bytes, values);
  }

  template <std::array Fields, int All, std::size_t Next = 0>
  static void write_fields(const std::uint8_t* values, std::uint8_t* bytes) {
    write_field<Fields[Next], All>(values, bytes);
    if constexpr (Next + 1 < Fields.size()) write_fields<Fields, All, Next + 1>(values, bytes);
  }

  /// Turns signed levels into codes whose zero is 128, and back.
  static void flip_signs(std::uint8_t* codes) {
    for (int i = 0; i < kSize; ++i) codes[i] ^= 0x80U;
  }

  static void write_sums(const Block& block, std::uint8_t* bytes) {
    constexpr int kHalf = kUnit / 2;
    for (int half = 0; half < kSize / kHalf; ++half) {
      const std::uint8_t* codes = &block.codes[half * kHalf];
      store<std::int16_t>(std::accumulate(codes, codes + kHalf, -kHalf * kFormat.zero),
                          bytes + (2 * half));
    }
  }
};

/// A block in a row on a device.
template <Format F>
class Packed {
 public:
  static void read(const std::uint8_t* row, const Planes& planes, std::int64_t index,
                   Block& block) {
    const Places at(planes, index);
    read_field<kLow, kSize>(row + at.low, block.codes.data());
    read_field<kHigh, kSize>(row + at.high, block.codes.data());
    for (int i = 0; i < kGroupBytes; ++i) read_group_byte(row[at.groups + i], i, block);
    block.factors = 0;
    std::memcpy(&block.factors, row + at.factors, factor_bytes(F));
  }

  static void write(const Block& block, const Planes& planes, std::int64_t index,
                    std::uint8_t* row) {
    const Places at(planes, index);
    write_field<kLow, kSize>(block.codes.data(), row + at.low);
    write_field<kHigh, kSize>(block.codes.data(), row + at.high);
    for (int i = 0; i < kGroupBytes; ++i) row[at.groups + i] = group_byte(block, i);
    std::memcpy(row + at.factors, &block.factors, factor_bytes(F));
  }

 private:
  static constexpr int kSize = block_size(F);
  static constexpr int kGroupBytes = F.groups == Groups::None ? 0 : 2 * F.block_units;
  static constexpr Field kLow{.bits = F.low_bits, .span = 4};
  static constexpr Field kHigh{.bits = F.high_bits, .span = 4, .shift = F.low_bits};

  /// A block's first byte in each plane.
  struct Places {
    Places(const Planes& planes, std::int64_t index)
        : low(index * kSize * F.low_bits / 8),
          high((4 * planes.high) + (index * kSize * F.high_bits / 8)),
          groups((4 * planes.groups) + (index * kGroupBytes)),
          factors((4 * planes.blocks) + (index * factor_bytes(F))) {}
    std::int64_t low, high, groups, factors;
  };

  static std::uint8_t group_byte(const Block& block, int i) {
    if (F.groups == Groups::ScaleAndOffset)
      return (i % 2 == 0 ? block.scales : block.offsets)[i / 2];
    return F.groups == Groups::Nibbles ? block.scales[i] | block.offsets[i] << 4U : block.scales[i];
  }

  static void read_group_byte(std::uint8_t byte, int i, Block& block) {
    if constexpr (F.groups == Groups::ScaleAndOffset) {
      (i % 2 == 0 ? block.scales : block.offsets)[i / 2] = byte;
    } else if constexpr (F.groups == Groups::Nibbles) {
      block.scales[i] = byte & 0xFU;
      block.offsets[i] = byte >> 4U;
    } else {
      block.scales[i] = byte;
    }
  }
};

template <std::size_t Index>
constexpr Codec make_codec() {
  constexpr Format kFormat = layouts::kAll[Index].info.format;
  if constexpr (kFormat.codebook == Codebook::None) {
    return {Stored<Index>::read, Stored<Index>::write, Packed<kFormat>::read,
            Packed<kFormat>::write};
  } else {
    return {.read_stored = [](const std::uint8_t* bytes, Block& block) {
      read_codebook_block(layouts::kAll[Index].info.format.codebook, bytes, block);
    }};
  }
}

template <std::size_t... Index>
constexpr auto make_codecs(std::index_sequence<Index...> /*indices*/) {
  return std::array{make_codec<Index>()...};
}

constexpr auto kCodecs = make_codecs(std::make_index_sequence<layouts::kAll.size()>());

}  // namespace

const Codec& codec_of(BlockType type) { return kCodecs[&info_of(type) - all_types().data()]; }

}  // namespace weft::quant
