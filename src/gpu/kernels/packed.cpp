#include "gpu/kernels/packed.h"

#include "gpu/kernels/formula.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/work.h"
#include "quant/codebook.h"

namespace weft::gpu {
namespace {

using quant::Format;
using quant::Spacing;

/// A plane's part of the four codes of a quad, a byte each, from bit `place` of the byte.
U32 quad_at(const std::vector<U32>& plane, int bits, int quad, int place) {
  const int per_word = 8 / bits;
  const int down = (quad % per_word * bits) - place;
  U32 word = plane[quad / per_word];
  if (down != 0) word = down > 0 ? word >> down : word << -down;
  return word & ((((1U << bits) - 1) << place) * 0x01010101U);
}

/// A field of a word, less `zero`, as a float. GPUs convert integers slowly, so the field is masked
/// where it lies, under an exponent that gives its lowest bit the value 1. That is one instruction
/// if only one of the two constants is immediate.
F32 field_value(U32 word, int first, int bits, int zero) {
  const bool within_mantissa = first + bits <= 23;
  const int shift = within_mantissa ? first : first - 16;
  const std::uint32_t exponent = (127U + 23U - shift) << 23U;
  const U32 field = (within_mantissa ? word : word >> 16) & (((1U << bits) - 1) << shift);
  return F32::from_bits(field | in_register(exponent)) -
         (std::bit_cast<float>(exponent) + static_cast<float>(zero));
}

F32 byte_value(U32 word, int byte, int zero) { return field_value(word, 8 * byte, 8, zero); }

F32 signed_byte_value(U32 word, int byte) { return byte_value(word ^ 0x80808080U, byte, 128); }

/// The level in the lowest byte.
U32 look_up_level(U32 code) {
  const auto words = std::bit_cast<std::array<std::uint32_t, 4>>(levels_table(Spacing::Iq4));
  const U32 word = select(code < 8, select(code < 4, U32(words[0]), U32(words[1])),
                          select(code < 12, U32(words[2]), U32(words[3])));
  return word >> (code % 4 * 8);
}

/// The four levels of E2M1 codes as bytes, each raised by 16. The magnitudes 0, 1, 2, 3, 4, 6, 8
/// and 12 fit a nibble, so those of a whole word are worked out at once: a code above 4 gains its
/// excess over 4 again, and 7 gains 2 more.
U32 raised_e2m1(U32 word, int shift) {
  const U32 excess = word & (((word >> 2) & 0x11111111U) * 3);
  const U32 magnitudes = (word & 0x77777777U) + excess + (excess & (excess << 1) & 0x22222222U);
  const U32 flips = ((word >> (shift + 3)) & 0x01010101U) * 15;
  return (((magnitudes >> shift) & 0x0F0F0F0FU) ^ flips) + 0x10101010U - flips;
}

/// A unit of a type with a codebook, in the words that `fetch` gives for the rest of its format.
std::vector<Expr> fetch_entries(quant::Codebook codebook, const Operand& row, U32 unit) {
  const auto [begin, end] = words_of(codebook);
  const Operand entries = Kernel::constants(begin, end);
  const U32 first_half = unit / 8 * (block_bytes_of(codebook) / 2);
  const quant::CodebookUnit decoded = quant::decode_unit(
      codebook, unit % 8,
      [&](U32 half) {
        return (row.load_bits((first_half + half) / 2) >> ((first_half + half) % 2 * 16)) & 0xFFFFU;
      },
      [&](U32 word) { return entries.load_bits(word); });
  std::vector<Expr> words(decoded.levels.size());
  std::ranges::transform(decoded.levels, words.begin(),
                         [](U32 four) { return four ^ 0x80808080U; });
  words.insert(
      words.end(),
      {decoded.scales[0] | decoded.scales[1] << 8,
       U32::from_bits(unpack_halves(decoded.block_scale)[0] * factor_of(codebook)), U32(0)});
  return words;
}

}  // namespace

std::vector<Expr> PackedUnit::fetch(const ops::Packing& packing, const Operand& whole_row,
                                    U32 unit) {
  const Format& format = packing.format;
  const quant::Planes planes = quant::planes_of(format, packing.width);
  const std::int64_t units = packing.width / quant::kUnit;
  const Operand row = whole_row.only_if(unit < units);
  unit = min(unit, units - 1);
  if (format.codebook != quant::Codebook::None) return fetch_entries(format.codebook, row, unit);

  std::vector<Expr> words;
  for (const auto& [start, bits] :
       {std::pair{std::int64_t{0}, format.low_bits}, std::pair{planes.high, format.high_bits}}) {
    const int lanes = std::min(bits, 4);
    for (int i = 0; i < bits; ++i) {
      words.push_back(
          U32(row.load_any(unit * bits + (start + i / lanes * lanes), lanes))[i % lanes]);
    }
  }
  const U32 block = unit / format.block_units;
  const bool grouped = format.groups != Format::Groups::None;
  words.push_back(grouped ? row.load_bits(unit / 2 + planes.groups) : U32(0));
  words.push_back(row.load_bits(block / (4 / factor_bytes(format)) + planes.blocks));
  words.push_back(unit);
  return words;
}

PackedUnit::PackedUnit(const Format& format, const std::vector<Expr>& fetched, int index,
                       float gain)
    : format_(format) {
  auto next = fetched.begin() + (index * (format.low_bits + format.high_bits + 3));
  for (int i = 0; i < format.low_bits; ++i) low_.emplace_back(*next++);
  for (int i = 0; i < format.high_bits; ++i) high_.emplace_back(*next++);
  const U32 unit(next[2]);
  const U32 group = U32(next[0]) >> (unit % 2 * 16);
  U32 block(next[1]);

  if (format.blocks == Format::Blocks::Half) block = block >> (unit / format.block_units % 2 * 16);
  const F32 halves = unpack_halves(block) * gain;
  F32 scale = format.blocks == Format::Blocks::Float ? F32::from_bits(block) * gain : halves[0];
  if (format.blocks == Format::Blocks::Exponent) {
    scale = F32::from_bits(((block >> (unit % 4 * 8)) & 0xFFU) << 23) * (gain / 2);
  }
  for (int half = 0; half < 2; ++half) {
    scales_[half] = scale;
    offsets_[half] = halves[1];
    if (format.groups == Format::Groups::ScaleAndOffset) {
      scales_[half] = scale * byte_value(group, 0, 0);
      offsets_[half] = halves[1] * byte_value(group, 1, 0);
    } else if (format.groups == Format::Groups::TwoScales) {
      scales_[half] = scale * signed_byte_value(group, half);
    } else if (format.groups == Format::Groups::Nibbles) {
      scales_[half] = scale * field_value(group, 8 * half, 4, 0);
      offsets_[half] = halves[1] * field_value(group, (8 * half) + 4, 4, 0);
    }
  }
}

F32 PackedUnit::levels(int quad) const {
  int bits = format_.low_bits;
  U32 codes = low_[quad / (8 / bits)];
  int first = quad % (8 / bits) * bits;
  if (!high_.empty()) {
    codes = quad_at(low_, bits, quad, 0) | quad_at(high_, format_.high_bits, quad, bits);
    bits += format_.high_bits;
    first = 0;
  }
  if (format_.spacing == Spacing::E2m1) {
    codes = biased_bytes(quad);
    bits = 5;
    first = 0;
  }
  std::vector<F32> four(4);
  for (int i = 0; i < 4; ++i, first += 8) {
    four[i] = format_.spacing == Spacing::Iq4
                  ? signed_byte_value(look_up_level((codes >> first) & 0xFU), 0)
                  : field_value(codes, first, bits, zero_of(format_));
  }
  return F32::of(four);
}

U32 PackedUnit::biased_bytes(int quad) const {
  if (format_.low_bits == 8) return low_[quad] ^ 0x80808080U;
  const U32 codes = quad_at(low_, format_.low_bits, quad, 0);
  if (!high_.empty()) return codes | quad_at(high_, format_.high_bits, quad, format_.low_bits);
  if (format_.spacing == Spacing::Linear) return codes;
  if (format_.spacing == Spacing::E2m1) return raised_e2m1(low_[quad / 2], quad % 2 * 4);
  U32 levels = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    levels = levels | ((look_up_level((codes >> shift) & 0xFU) & 0xFFU) << shift);
  }
  return levels;
}

// Adding 128 - bias carries into no other byte, and flipping the top bit takes the 128 off again.
U32 PackedUnit::level_bytes(int quad) const {
  const std::uint32_t bias = byte_bias(format_);
  if (bias == 0) return biased_bytes(quad);
  return (biased_bytes(quad) + (128 - bias) * 0x01010101U) ^ 0x80808080U;
}

F32 PackedUnit::weights(int quad) const {
  const F32 scaled = scales_[quad / 4] * levels(quad);
  return has_offsets(format_) ? scaled + offsets_[quad / 4] : scaled;
}

F32 PackedUnit::dot(const std::vector<F32>& x) const {
  F32 total = 0.0F;
  for (int half = 0; half < 2; ++half) {
    const int first = 4 * half;
    F32 sum = 0.0F;
    for (int i = 0; i < 16; ++i) sum = sum + levels(first + i / 4)[i % 4] * x[first + i / 4][i % 4];
    total = total + scales_[half] * sum;
    if (!has_offsets(format_)) continue;
    total =
        total + offsets_[half] * lane_sum(x[first] + x[first + 1] + x[first + 2] + x[first + 3]);
  }
  return total;
}

void lower_unpack(Lowering& lowering, const Task& task) {
  const ops::Packing& packing = task.op->as<ops::Unpack>()->packing;
  const std::int64_t units = packing.width / quant::kUnit;
  const std::string name = concat("unpack ", task.outputs[0].shape, " ", packing.name);
  lowering.add(name, 0, [&](Kernel& k) {
    const Rows rows = k.rows(task.inputs[0].shape[0]);
    const TeamItem item = launch_teams(k, {rows.begin * units, rows.end * units}, {}, 128);
    const Operand row = k.operand("packed", task.inputs[0], Reach::OwnRows)[item.index / units];
    const FormulaCode epilogue(k, *task.epilogue);
    const PackedUnit unit(packing.format, PackedUnit::fetch(packing, row, item.index % units));
    when(item.live, [&] {
      for (int quad = 0; quad < 8; ++quad) {
        epilogue.finish(item.index * quant::kUnit + quad * 4, unit.weights(quad));
      }
    });
  });
}

}  // namespace weft::gpu
