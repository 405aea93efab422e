#pragma once

// The IQ types of one to three bits. A run of four or eight weights is an entry of a codebook, with
// a sign for each weight. Unpacking them on loading would undo what they save, so a device holds
// their blocks as a file does, and looks the entries up as it goes. The decoding is written once,
// for integers on the host and for those of a shader.

#include <array>
#include <cstdint>
#include <span>
#include <utility>

#include "quant/block.h"

namespace weft::quant {

/// The entries of all codebooks, as words of four bytes. A byte is the magnitude of a level, or in
/// the IQ1 types, which have no signs, 8 more than the level.
[[nodiscard]] std::span<const std::uint32_t> codebook_words();

/// Where a type's entries begin and end among those words. The IQ1 types share theirs.
[[nodiscard]] constexpr std::pair<int, int> words_of(Codebook codebook) {
  constexpr std::array kEnds{0, 4096, 4096, 4608, 5632, 7680, 7936, 8448};
  const auto index = static_cast<int>(codebook);
  return {codebook == Codebook::Iq1M ? 0 : kEnds[index - 1], kEnds[index]};
}

/// What a block's f16 is multiplied by, so that levels and group scales are whole numbers.
[[nodiscard]] constexpr float factor_of(Codebook codebook) {
  if (codebook == Codebook::Iq3S) return 1;
  return codebook == Codebook::Iq3Xxs ? 0.25F : 0.125F;
}

/// One unit of a block: weight = `factor_of` · block scale · group scale · level.
template <class Word>
struct CodebookUnit {
  std::array<Word, 8> levels;  ///< Signed bytes, four to a word.
  std::array<Word, 2> scales;  ///< Of each half of the unit.
  Word block_scale;            ///< The bits of an f16.
};

/// `half_at(i)` gives the i-th 16 bits of the block, and `word_at(i)` the i-th word of its
/// codebook.
template <class Word, class HalfAt, class WordAt>
[[nodiscard]] CodebookUnit<Word> decode_unit(Codebook codebook, Word unit, const HalfAt& half_at,
                                             const WordAt& word_at) {
  constexpr std::uint32_t kEachByte = 0x01010101U;
  const auto field = [](Word word, auto first, int bits) -> Word {
    return (word >> first) & ((1U << bits) - 1);
  };
  const auto word_from = [&](Word half) -> Word { return half_at(half) | half_at(half + 1) << 16; };
  // Of a list with a byte for each unit, which starts at the half `first`.
  const auto own_byte = [&](int first) {
    return field(half_at(unit / 2 + first), unit % 2 * 8, 8);
  };
  // Only seven signs of eight are stored, since the number of negative ones is even.
  const auto with_parity = [](Word seven) -> Word {
    Word parity = seven ^ (seven >> 4);
    parity = parity ^ (parity >> 2);
    return seven | ((parity ^ (parity >> 1)) & 1U) << 7;
  };

  CodebookUnit<Word> result{.block_scale = half_at(Word(0))};
  // The product spreads four bits over four bytes. No magnitude is 0, so no negation carries.
  const auto set_quad = [&](int quad, Word index, Word signs) {
    const Word negative = (field(signs, quad % 2 * 4, 4) * 0x00204081U) & kEachByte;
    result.levels[quad] = (word_at(index) ^ (negative * 255U)) + negative;
  };
  const auto set_eight = [&](int run, Word entry, Word signs) {
    for (int i = 0; i < 2; ++i) set_quad((2 * run) + i, entry * 2 + i, signs);
  };
  // The IQ1 types move a whole entry up by one level, or down if `is_down` is 1.
  const auto set_shifted = [&](int run, Word entry, Word is_down) {
    for (int i = 0; i < 2; ++i) {
      result.levels[(2 * run) + i] =
          (word_at(entry * 2 + i) + (Word(121) - is_down * 2) * kEachByte) ^ (128 * kEachByte);
    }
  };
  const auto set_scales = [&](Word first, Word second) {
    result.scales = {first * 2 + 1, second * 2 + 1};
  };

  if (codebook == Codebook::Iq1S) {
    const Word low = word_from(unit * 2 + 1);
    const Word rest = half_at(unit + 17);
    for (int i = 0; i < 4; ++i) {
      set_shifted(i, field(low, 8 * i, 8) | field(rest, 3 * i, 3) << 8, rest >> 15);
    }
    set_scales(field(rest, 12, 3), field(rest, 12, 3));
  } else if (codebook == Codebook::Iq1M) {
    const Word low = word_from(unit * 2);
    const Word rest = half_at(unit + 16);
    const Word scales = half_at(unit / 2 + 24) >> (unit % 2 * 6);
    result.block_scale = 0;
    for (int i = 0; i < 4; ++i) {
      set_shifted(i, field(low, 8 * i, 8) | field(rest, 4 * i, 3) << 8,
                  field(rest, (4 * i) + 3, 1));
      result.block_scale = result.block_scale | half_at(Word(24 + i)) >> 12 << (4 * i);
    }
    set_scales(field(scales, 0, 3), field(scales, 3, 3));
  } else if (codebook == Codebook::Iq2Xxs) {
    const Word entries = word_from(unit * 4 + 1);
    const Word rest = word_from(unit * 4 + 3);
    for (int i = 0; i < 4; ++i) {
      set_eight(i, field(entries, 8 * i, 8), with_parity(field(rest, 7 * i, 7)));
    }
    set_scales(rest >> 28, rest >> 28);
  } else if (codebook == Codebook::Iq2Xs) {
    for (int i = 0; i < 4; ++i) {
      const Word own = half_at(unit * 4 + (1 + i));
      set_eight(i, field(own, 0, 9), with_parity(own >> 9));
    }
    set_scales(field(own_byte(33), 0, 4), own_byte(33) >> 4);
  } else if (codebook == Codebook::Iq2S) {
    const Word low = word_from(unit * 2 + 1);
    const Word signs = word_from(unit * 2 + 17);
    for (int i = 0; i < 4; ++i) {
      set_eight(i, field(low, 8 * i, 8) | field(own_byte(33), 2 * i, 2) << 8, signs >> (8 * i));
    }
    set_scales(field(own_byte(37), 0, 4), own_byte(37) >> 4);
  } else {
    const bool is_xxs = codebook == Codebook::Iq3Xxs;
    const Word rest = word_from(unit * 2 + (is_xxs ? 33 : 37));
    for (int quad = 0; quad < 8; ++quad) {
      const Word low = field(half_at(unit * 4 + (1 + (quad / 2))), quad % 2 * 8, 8);
      if (is_xxs) {
        set_quad(quad, low, with_parity(field(rest, quad / 2 * 7, 7)));
      } else {
        set_quad(quad, low | field(own_byte(33), quad, 1) << 8, rest >> (quad / 2 * 8));
      }
    }
    const Word scale = is_xxs ? rest >> 28 : field(half_at(unit / 4 + 53), unit % 4 * 4, 4);
    set_scales(scale, scale);
  }
  return result;
}

/// Decodes a block's bytes as far as the terms of its `Format`.
void read_codebook_block(Codebook codebook, const std::uint8_t* bytes, Block& block);

/// Fills a block with the random bits that `key` decides, under the f16 `scale`.
void fill_codebook_block(Codebook codebook, std::uint32_t key, std::uint16_t scale,
                         std::uint8_t* bytes);

}  // namespace weft::quant
