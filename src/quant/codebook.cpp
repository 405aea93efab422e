#include "quant/codebook.h"

#include <bit>
#include <vector>

#include "base/arithmetic.h"
#include "base/ascii.h"
#include "base/half.h"
#include "quant/codebook_entries.h"
#include "quant/field.h"

namespace weft::quant {
namespace {

/// Adds the entries of a codebook, each of whose `length` digits picks one of `magnitudes`.
void append_entries(std::string_view entries, int length,
                    std::initializer_list<std::uint32_t> magnitudes,
                    std::vector<std::uint32_t>& words) {
  const int bits = 16 / length;
  for (; !entries.empty(); entries.remove_prefix(4)) {
    std::uint32_t digits = ascii::parse<std::uint32_t>(entries.substr(0, 4), 16).value_or(0);
    for (int i = 0; i < length; ++i, digits >>= bits) {
      if (i % 4 == 0) words.push_back(0);
      words.back() |= std::data(magnitudes)[digits % (1U << bits)] << (i % 4 * 8);
    }
  }
}

}  // namespace

std::span<const std::uint32_t> codebook_words() {
  static const std::vector<std::uint32_t> words = [] {
    std::vector<std::uint32_t> all;
    append_entries(entries::kIq1, 8, {0, 8, 16}, all);
    for (const std::string_view iq2 : {entries::kIq2Xxs, entries::kIq2Xs, entries::kIq2S}) {
      append_entries(iq2, 8, {8, 25, 43}, all);
    }
    append_entries(entries::kIq3Xxs, 4, {4, 12, 20, 28, 36, 44, 52, 62}, all);
    append_entries(entries::kIq3S, 4, {1, 3, 5, 7, 9, 11, 13, 15}, all);
    return all;
  }();
  return words;
}

namespace {

template <Codebook Type>
void read_block(const std::uint8_t* bytes, Block& block) {
  const std::uint32_t* words = &codebook_words()[words_of(Type).first];
  for (std::uint32_t i = 0; i < 8; ++i) {
    const CodebookUnit unit = decode_unit(
        Type, i,
        [=](std::uint32_t half) -> std::uint32_t {
          return load<std::uint16_t>(bytes + (2 * half));
        },
        [=](std::uint32_t word) { return words[word]; });
    for (int quad = 0; quad < 8; ++quad) {
      store(unit.levels[quad] ^ 0x80808080U, &block.codes[(i * kUnit) + (4 * quad)]);
    }
    for (int half = 0; half < 2; ++half) block.scales[(2 * i) + half] = unit.scales[half];
    if (i > 0) continue;
    block.factors = std::bit_cast<std::uint32_t>(f16_to_f32(unit.block_scale) * factor_of(Type));
  }
}

}  // namespace

void read_codebook_block(Codebook codebook, const std::uint8_t* bytes, Block& block) {
  constexpr std::array kReaders{read_block<Codebook::Iq1S>,   read_block<Codebook::Iq1M>,
                                read_block<Codebook::Iq2Xxs>, read_block<Codebook::Iq2Xs>,
                                read_block<Codebook::Iq2S>,   read_block<Codebook::Iq3Xxs>,
                                read_block<Codebook::Iq3S>};
  kReaders.at(static_cast<int>(codebook) - 1)(bytes, block);
}

void fill_codebook_block(Codebook codebook, std::uint32_t key, std::uint16_t scale,
                         std::uint8_t* bytes) {
  for (int i = 0; i < block_bytes_of(codebook); i += 2) {
    store(static_cast<std::uint16_t>(hash<std::uint32_t>(key, i)), bytes + i);
  }
  if (codebook != Codebook::Iq1M) return store(scale, bytes);
  // This type keeps a nibble of its scale at the top of each of its last four halves.
  for (int i = 0; i < 4; ++i) {
    std::uint8_t& top = bytes[49 + (2 * i)];
    top = (top & 0x0FU) | ((scale >> (4 * i)) & 0x0FU) << 4U;
  }
}

}  // namespace weft::quant
