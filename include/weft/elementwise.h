#pragma once

#include <weft/tensor.h>

#include <concepts>
#include <cstdint>
#include <optional>
#include <utility>

namespace weft {

// Elementwise ops. Shapes broadcast as in NumPy. Two floating types give the wider one, and f16
// with bf16 gives f32. A float with an integer or a bool gives the float, and i64 with another
// integer gives i64.

/// An argument that is a tensor, a Variable or a plain number. A number takes the other argument's
/// type.
class WEFT_API Operand {
 public:
  /// Each converts by itself, so an Operand is never named in a call.
  Operand(Tensor tensor);            // NOLINT(google-explicit-constructor)
  Operand(const Variable& variable)  // NOLINT(google-explicit-constructor)
      : Operand(variable.value()) {}
  template <class T>
    requires std::integral<T> || std::floating_point<T>
  Operand(T number)  // NOLINT(google-explicit-constructor)
      : number_(static_cast<double>(number)) {
    if constexpr (std::integral<T>) {
      const auto whole = static_cast<std::int64_t>(number);
      if ((whole < 0) == (number_ < 0)) integer_ = whole;
    }
  }

  /// No tensor if this is a number.
  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  /// The number, or 0 if this is a tensor.
  [[nodiscard]] double number() const { return number_; }
  /// The number exactly, if it was given as an integer that i64 holds.
  [[nodiscard]] std::optional<std::int64_t> integer() const { return integer_; }

 private:
  Tensor tensor_;
  double number_ = 0;
  std::optional<std::int64_t> integer_;
};

// Arithmetic. Here and below, at least one operand must be a tensor.

/// a + b. Integers wrap around, as they do in - and *.
[[nodiscard]] WEFT_API Tensor operator+(const Operand& a, const Operand& b);
/// a - b.
[[nodiscard]] WEFT_API Tensor operator-(const Operand& a, const Operand& b);
/// a · b for each element. `matmul` is the product of matrices.
[[nodiscard]] WEFT_API Tensor operator*(const Operand& a, const Operand& b);
/// Integers divide towards zero, and a division of integers by zero gives the dividend.
[[nodiscard]] WEFT_API Tensor operator/(const Operand& a, const Operand& b);
/// -x.
[[nodiscard]] WEFT_API Tensor operator-(const Tensor& x);
/// The smaller. A tie splits the gradient evenly.
[[nodiscard]] WEFT_API Tensor minimum(const Operand& a, const Operand& b);
/// The larger, likewise.
[[nodiscard]] WEFT_API Tensor maximum(const Operand& a, const Operand& b);
/// A negative base is allowed with a whole exponent.
[[nodiscard]] WEFT_API Tensor pow(const Operand& base, const Operand& exponent);
/// a - floor(a / b) · b, which has the sign of b, as in Python. For floats it is accurate to a
/// rounding of a.
[[nodiscard]] WEFT_API Tensor remainder(const Operand& a, const Operand& b);

/// `x` raised to `low` and then lowered to `high`. At a bound the gradient goes to `x`.
[[nodiscard]] WEFT_API Tensor clamp(const Tensor& x, const Operand& low, const Operand& high);

// A tensor never changes, so these make `a` name a new one. Its copies keep the old value.
WEFT_API Tensor& operator+=(Tensor& a, const Operand& b);
WEFT_API Tensor& operator-=(Tensor& a, const Operand& b);
WEFT_API Tensor& operator*=(Tensor& a, const Operand& b);
WEFT_API Tensor& operator/=(Tensor& a, const Operand& b);

// Comparisons, which give bool tensors. `equal` is ==, and `not_equal` is !=.
[[nodiscard]] WEFT_API Tensor operator<(const Operand& a, const Operand& b);
[[nodiscard]] WEFT_API Tensor operator<=(const Operand& a, const Operand& b);
[[nodiscard]] WEFT_API Tensor operator>(const Operand& a, const Operand& b);
[[nodiscard]] WEFT_API Tensor operator>=(const Operand& a, const Operand& b);
[[nodiscard]] WEFT_API Tensor operator==(const Operand& a, const Operand& b);
[[nodiscard]] WEFT_API Tensor operator!=(const Operand& a, const Operand& b);
[[nodiscard]] WEFT_API Tensor equal(const Operand& a, const Operand& b);
[[nodiscard]] WEFT_API Tensor not_equal(const Operand& a, const Operand& b);

// Logic on bool tensors, by name and as NumPy spells it.
[[nodiscard]] WEFT_API Tensor logical_and(const Tensor& a, const Tensor& b);
[[nodiscard]] WEFT_API Tensor logical_or(const Tensor& a, const Tensor& b);
[[nodiscard]] WEFT_API Tensor logical_xor(const Tensor& a, const Tensor& b);
[[nodiscard]] WEFT_API Tensor logical_not(const Tensor& x);
[[nodiscard]] WEFT_API Tensor operator&(const Tensor& a, const Tensor& b);
[[nodiscard]] WEFT_API Tensor operator|(const Tensor& a, const Tensor& b);
[[nodiscard]] WEFT_API Tensor operator^(const Tensor& a, const Tensor& b);
[[nodiscard]] WEFT_API Tensor operator~(const Tensor& x);
// C++'s own spelling is for tensors alone, so that `!variable` still asks whether there is one.
template <std::same_as<Tensor> T>
[[nodiscard]] Tensor operator&&(const T& a, const T& b) {
  return logical_and(a, b);
}
template <std::same_as<Tensor> T>
[[nodiscard]] Tensor operator||(const T& a, const T& b) {
  return logical_or(a, b);
}
template <std::same_as<Tensor> T>
[[nodiscard]] Tensor operator!(const T& x) {
  return logical_not(x);
}

/// Bools: whether each element is neither infinite nor NaN.
[[nodiscard]] WEFT_API Tensor is_finite(const Tensor& x);
/// The settings of `is_close` and `allclose`. The defaults are PyTorch's and NumPy's.
struct Tolerance {
  double relative = 1e-5;  ///< Of the second argument's magnitude.
  double absolute = 1e-8;  ///< Added to that.
};
/// Bools: whether a and b are equal or within the tolerance. A NaN is close to nothing.
[[nodiscard]] WEFT_API Tensor is_close(const Operand& a, const Operand& b,
                                       const Tolerance& tolerance = {});
/// Whether that holds for every element. It waits for the device.
[[nodiscard]] WEFT_API bool allclose(const Operand& a, const Operand& b,
                                     const Tolerance& tolerance = {});
/// `if_true` where the bool `condition` holds, and elsewhere `if_false`.
[[nodiscard]] WEFT_API Tensor where(const Tensor& condition, const Operand& if_true,
                                    const Operand& if_false);

/// |x|.
[[nodiscard]] WEFT_API Tensor abs(const Tensor& x);
/// -1, 0 or 1, in the type of `x`. NaN gives 0.
[[nodiscard]] WEFT_API Tensor sign(const Tensor& x);
/// 1 where `x` is positive and else 0, in the type of `x`.
[[nodiscard]] WEFT_API Tensor step(const Tensor& x);
/// The next whole number below or at `x`, in its type. Like the next two, it has the gradient 0.
[[nodiscard]] WEFT_API Tensor floor(const Tensor& x);
/// The next one above or at `x`.
[[nodiscard]] WEFT_API Tensor ceil(const Tensor& x);
/// The nearest one. A half goes to the even neighbour.
[[nodiscard]] WEFT_API Tensor round(const Tensor& x);
/// x².
[[nodiscard]] WEFT_API Tensor square(const Tensor& x);
/// x where it is positive, else 0.
[[nodiscard]] WEFT_API Tensor relu(const Tensor& x);

// Functions of floats. They refuse other types.

/// √x.
[[nodiscard]] WEFT_API Tensor sqrt(const Tensor& x);
/// 1 / √x.
[[nodiscard]] WEFT_API Tensor rsqrt(const Tensor& x);
/// eˣ.
[[nodiscard]] WEFT_API Tensor exp(const Tensor& x);
/// exp(x) - 1, accurate near zero.
[[nodiscard]] WEFT_API Tensor expm1(const Tensor& x);
/// The natural logarithm.
[[nodiscard]] WEFT_API Tensor log(const Tensor& x);
/// log(1 + x), accurate near zero.
[[nodiscard]] WEFT_API Tensor log1p(const Tensor& x);
/// The sine, of radians.
[[nodiscard]] WEFT_API Tensor sin(const Tensor& x);
/// The cosine, of radians.
[[nodiscard]] WEFT_API Tensor cos(const Tensor& x);
/// The hyperbolic tangent.
[[nodiscard]] WEFT_API Tensor tanh(const Tensor& x);
/// The error function.
[[nodiscard]] WEFT_API Tensor erf(const Tensor& x);
/// 1 / (1 + exp(-x)).
[[nodiscard]] WEFT_API Tensor sigmoid(const Tensor& x);
/// x · sigmoid(x).
[[nodiscard]] WEFT_API Tensor silu(const Tensor& x);
/// GELU in its tanh form, as GPT-2 has it: PyTorch's `approximate="tanh"`.
[[nodiscard]] WEFT_API Tensor gelu(const Tensor& x);
/// GELU as it is defined, x · (1 + erf(x / √2)) / 2, which is PyTorch's default.
[[nodiscard]] WEFT_API Tensor gelu_erf(const Tensor& x);
/// x · sigmoid(1.702 x), as CLIP has it.
[[nodiscard]] WEFT_API Tensor gelu_quick(const Tensor& x);
/// x where it is positive, else slope · x.
[[nodiscard]] WEFT_API Tensor leaky_relu(const Tensor& x, double slope = 0.01);
/// x where it is positive, else alpha · (exp(x) - 1).
[[nodiscard]] WEFT_API Tensor elu(const Tensor& x, double alpha = 1);
/// log(1 + exp(x)), which does not overflow.
[[nodiscard]] WEFT_API Tensor softplus(const Tensor& x);
/// (x + 3) / 6, kept within 0 and 1.
[[nodiscard]] WEFT_API Tensor hard_sigmoid(const Tensor& x);
/// x · hard_sigmoid(x).
[[nodiscard]] WEFT_API Tensor hard_swish(const Tensor& x);

}  // namespace weft
