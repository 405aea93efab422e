#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "base/compiler.h"

namespace weft::quant {

static_assert(std::endian::native == std::endian::little);

/// Where some bits of a list of byte-sized values are stored. A stretch of `span` bytes holds
/// `span` neighbouring values in its lowest bits, the next `span` values in the bits above, and so
/// on until it is full. Then the next stretch begins.
struct Field {
  int at = 0;    ///< The first byte.
  int bits = 0;  ///< Of each value. A field of none is absent.
  int span = 1;
  int shift = 0;      ///< The lowest bit of a value that the field holds.
  int first_bit = 0;  ///< The lowest bit of a byte that the field uses.
  int first = 0;      ///< The first value.
  int count = 0;      ///< The number of values, unless it is all of them.
};

template <class T>
[[nodiscard]] T load(const std::uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store(T value, std::uint8_t* to) {
  std::memcpy(to, &value, sizeof value);
}

namespace detail {

inline constexpr std::uint64_t kEachByte = 0x0101010101010101U;

/// Bit i of `bits` as the lowest bit of byte i.
[[nodiscard]] constexpr std::uint64_t spread(std::uint8_t bits) {
  return ((((bits * kEachByte) & 0x8040201008040201U) + (0x7F * kEachByte)) >> 7U) & kEachByte;
}

/// The inverse of `spread`.
[[nodiscard]] constexpr std::uint8_t gather(std::uint64_t bytes) {
  return ((bytes & kEachByte) * 0x0102040810204080U) >> 56U;
}

/// Moves the values of a field, as many at a time as a word and the span allow.
template <Field F, int All, bool Reads>
void move_field(const std::uint8_t* from, std::uint8_t* to) {
  using Word = std::conditional_t<F.span >= 8, std::uint64_t,
                                  std::conditional_t<F.span == 4, std::uint32_t, std::uint8_t>>;
  constexpr int kCount = F.count > 0 ? F.count : All;
  constexpr int kLayers = std::min(8 / F.bits, kCount / F.span);
  constexpr auto kMask = static_cast<Word>(kEachByte * ((1U << F.bits) - 1));
  for (int byte = 0; byte < kCount / kLayers; byte += sizeof(Word)) {
    const int first = F.first + (byte / F.span * F.span * kLayers) + (byte % F.span);
    Word stored = load<Word>((Reads ? from : to) + F.at + byte);
    WEFT_UNROLL(8)
    for (int layer = 0; layer < kLayers; ++layer) {
      const int value = first + (layer * F.span);
      const int bit = F.first_bit + (layer * F.bits);
      if constexpr (Reads) {
        const Word below = F.shift > 0 ? load<Word>(to + value) : 0;
        store<Word>(below | ((stored >> bit) & kMask) << F.shift, to + value);
      } else {
        stored |= ((load<Word>(from + value) >> F.shift) & kMask) << bit;
      }
    }
    if constexpr (!Reads) store(stored, to + F.at + byte);
  }
}

}  // namespace detail

/// Reads a field of `All` values. That of their lowest bits comes first, and clears the others.
template <Field F, int All>
void read_field(const std::uint8_t* bytes, std::uint8_t* values) {
  if constexpr (F.bits == 1 && F.span == 1) {
    for (int i = 0; i < All; i += 8) {
      const std::uint64_t bits = detail::spread(bytes[F.at + (i / 8)]) << F.shift;
      store(load<std::uint64_t>(values + i) | bits, values + i);
    }
  } else if constexpr (F.bits > 0) {
    detail::move_field<F, All, true>(bytes, values);
  }
}

/// Writes a field of `All` values, whose bits in `bytes` are zero so far.
template <Field F, int All>
void write_field(const std::uint8_t* values, std::uint8_t* bytes) {
  if constexpr (F.bits == 1 && F.span == 1) {
    for (int i = 0; i < All; i += 8) {
      bytes[F.at + (i / 8)] = detail::gather(load<std::uint64_t>(values + i) >> F.shift);
    }
  } else if constexpr (F.bits > 0) {
    detail::move_field<F, All, false>(values, bytes);
  }
}

}  // namespace weft::quant
