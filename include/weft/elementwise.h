#pragma once

#include <weft/tensor.h>

#include <concepts>

namespace weft {

// Elementwise ops. Shapes broadcast as in NumPy. Mixed floating types give the wider one, and a
// float with an integer or a bool gives the float.

/// An argument that is a tensor or a plain number. A number takes the other argument's type.
class Operand {
 public:
  Operand(Tensor tensor);  // NOLINT(google-explicit-constructor)
  template <class T>
    requires std::integral<T> || std::floating_point<T>
  Operand(T number)  // NOLINT(google-explicit-constructor)
      : number_(static_cast<double>(number)) {}

  /// No tensor if this is a number.
  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  [[nodiscard]] double number() const { return number_; }

 private:
  Tensor tensor_;
  double number_ = 0;
};

[[nodiscard]] Tensor operator+(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator-(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator*(const Operand& a, const Operand& b);
/// Integers divide towards zero, and a division of integers by zero gives the dividend.
[[nodiscard]] Tensor operator/(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator-(const Tensor& x);
[[nodiscard]] Tensor minimum(const Operand& a, const Operand& b);
[[nodiscard]] Tensor maximum(const Operand& a, const Operand& b);
/// A negative base is allowed with a whole exponent.
[[nodiscard]] Tensor pow(const Operand& base, const Operand& exponent);

[[nodiscard]] Tensor operator<(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator<=(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator>(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator>=(const Operand& a, const Operand& b);
[[nodiscard]] Tensor equal(const Operand& a, const Operand& b);
[[nodiscard]] Tensor not_equal(const Operand& a, const Operand& b);
[[nodiscard]] Tensor logical_and(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor logical_or(const Tensor& a, const Tensor& b);
[[nodiscard]] Tensor logical_not(const Tensor& x);
[[nodiscard]] Tensor is_finite(const Tensor& x);
[[nodiscard]] Tensor where(const Tensor& condition, const Operand& if_true,
                           const Operand& if_false);

[[nodiscard]] Tensor abs(const Tensor& x);
[[nodiscard]] Tensor square(const Tensor& x);
[[nodiscard]] Tensor sqrt(const Tensor& x);
[[nodiscard]] Tensor rsqrt(const Tensor& x);
[[nodiscard]] Tensor exp(const Tensor& x);
[[nodiscard]] Tensor log(const Tensor& x);
[[nodiscard]] Tensor sin(const Tensor& x);
[[nodiscard]] Tensor cos(const Tensor& x);
[[nodiscard]] Tensor tanh(const Tensor& x);
[[nodiscard]] Tensor sigmoid(const Tensor& x);
[[nodiscard]] Tensor relu(const Tensor& x);
[[nodiscard]] Tensor silu(const Tensor& x);
/// GELU in its tanh form, as GPT-2 has it.
[[nodiscard]] Tensor gelu(const Tensor& x);

}  // namespace weft
