#pragma once

#include <cstdint>

#include "base/arithmetic.h"
#include "cpu/matrix.h"
#include "cpu/memory.h"
#include "quant/format.h"

// Reading quantised rows. The functions here take rows whose words are contiguous.

namespace weft::cpu::simd {

/// Quantised rows of `width` weights.
struct PackedRows {
  quant::Format format;
  std::int64_t width = 0;
  Matrix words;

  [[nodiscard]] PackedRows with_rows(Range range) const {
    return {format, width, words.with_rows(range)};
  }
};

/// The rows where they lie if their words are contiguous, else a copy in scratch memory. Rows with
/// a codebook are copied too, with their entries looked up.
class ContiguousRows : public PackedRows {
 public:
  explicit ContiguousRows(const PackedRows& rows);

 private:
  void look_up_entries();

  ScratchArray<float> room_;
  ScratchArray<float> levels_;
};

/// What a loop over a format's codes is compiled for.
template <int Low, int High, quant::Spacing Spacing = quant::Spacing::Linear>
struct Codes {
  static constexpr int kLow = Low;
  static constexpr int kHigh = High;
  static constexpr bool kNonLinear = Spacing != quant::Spacing::Linear;
  static constexpr std::array kLevels = quant::levels_table(Spacing);
};

/// Returns `choose(codes)` for the `Codes` of a format.
template <class Choose>
[[nodiscard]] auto with_codes(const quant::Format& format, const Choose& choose) {
  using quant::Spacing;
  if (format.spacing == Spacing::Iq4) return choose(Codes<4, 0, Spacing::Iq4>{});
  if (format.spacing == Spacing::E2m1) return choose(Codes<4, 0, Spacing::E2m1>{});
  switch (format.low_bits + format.high_bits) {
    case 2: return choose(Codes<2, 0>{});
    case 3: return choose(Codes<2, 1>{});
    case 4: return choose(Codes<4, 0>{});
    case 5: return choose(Codes<4, 1>{});
    case 6: return choose(Codes<4, 2>{});
    default: return choose(Codes<8, 0>{});
  }
}

/// For some rows and some of their groups, weight = scale · level + offset. Both are f32, and the
/// offsets are undefined unless the format has them.
struct Factors {
  Matrix scales;
  Matrix offsets;
};

/// Room for the factors of `units` units of each row, and zeros for a vector that reads past them.
class ScratchFactors : public Factors {
 public:
  ScratchFactors(const quant::Format& format, std::int64_t rows, std::int64_t units);

 private:
  static std::int64_t stride(const quant::Format& format, std::int64_t units) {
    return round_up(units + 4, 8) * groups_per_unit(format);
  }

  ScratchArray<float> room_;
};

/// Works out the factors of some whole blocks of each row.
void read_factors(const PackedRows& rows, Range units, const Factors& to);

/// Decodes the rows into an f32 matrix with contiguous rows.
void decode(const PackedRows& rows, const Matrix& to);

}  // namespace weft::cpu::simd
