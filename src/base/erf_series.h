#pragma once

#include <array>

// The error function as polynomials, which interpolate it at Chebyshev's points. The lowest power
// comes first.
//
//     |x| < 1:         erf x = x · near(x²)
//     1 ≤ x ≤ kLimit:  erf x = 1 - exp(-x²) · far((x - 2) / (x + 2))
//
// From kLimit on it rounds to 1.

namespace weft {

template <class Float>
struct ErfSeries;

template <>
struct ErfSeries<float> {
  static constexpr double kLimit = 4;
  static constexpr std::array kNear{1.12837917,    -0.376126267,    0.112835947,   -0.026854212,
                                    0.00518908742, -0.000801686429, 7.87587506e-05};
  static constexpr std::array kFar{0.25539564,    -0.427185888, 0.241664025,
                                   -0.0789719523, 0.0035926707, 0.00683736679};
};

template <>
struct ErfSeries<double> {
  static constexpr double kLimit = 6;
  static constexpr std::array kNear{
      1.1283791670955126,      -0.37612638903183543,   0.11283791670945006,
      -0.02686617064323777,    0.0052239776071164225,  -0.0008548325975389692,
      0.00012055294904839707,  -1.492473690741966e-05, 1.6447424703317362e-06,
      -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10};
  static constexpr std::array kFar{
      0.25539567631050575,     -0.4271858474139579,    0.24165819424246987,
      -0.07897858101585253,    0.00373289240349224,    0.006997461747753573,
      -0.0008471431980760424,  -0.0009819773208131022, 4.3554202452705896e-05,
      0.00017436697232946864,  2.754312818566672e-05,  -2.7647305443610053e-05,
      -1.4067532694582058e-05, 1.820143195975009e-06,  3.917059299925389e-06};
};

}  // namespace weft
