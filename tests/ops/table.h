#pragma once

#include <weft/ops.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ops/leeway.h"

// The op table: one list of cases, from which table_test.cpp derives every check of an op.

namespace weft::test {

/// How to make one argument of a case.
struct Input {
  Shape shape;
  DType dtype = DType::F32;
  float low = -1;  ///< Random values lie from `low` up to `high`, rounded down for integers.
  float high = 1;
  std::vector<float> values{};  ///< If there are any, they replace the random ones.
  bool is_setting = false;      ///< A float that has no gradient and is never widened to f64.
};

[[nodiscard]] Input floats(const Shape& shape, float low = -1, float high = 1);
[[nodiscard]] Input halves(const Shape& shape, float low = -1, float high = 1);
[[nodiscard]] Input integers(const Shape& shape, int low, int high);
[[nodiscard]] Input integers(const Shape& shape, const std::vector<float>& values);
[[nodiscard]] Input keys(const Shape& shape = {});
[[nodiscard]] Input settings(const Shape& shape, const std::vector<float>& values);
/// Scaled like a layer's weights, so that sums of `depth` products stay near 1.
[[nodiscard]] Input weights(const Shape& shape, std::int64_t depth, DType dtype = DType::F32);

struct Case {
  using Function = std::function<Tensors(const Tensors&)>;

  std::string name;
  std::vector<Input> inputs;
  Function function;
  Precision precision = Precision::F32;
  bool has_gradient = true;
  bool is_paged = false;

  /// How often a term of an output is rounded to a half before it joins its sum. See tolerance.h.
  int roundings = 0;
  /// The same for bytes.
  int byte_roundings = 0;
  /// A case with leeway runs by each method that it allows.
  ops::Leeway leeway = ops::Leeway::None;

  /// In mixed precision a product rounds its two operands and its result.
  Case& mixed(Precision kind = Precision::Mixed);
  Case& rounds(int times);
  /// Lets a product round `times` of its operands to bytes.
  Case& in_bytes(int times);
  Case& in_short_sums();
  Case& forward_only();
  /// Runs on "tiny_limits" although an input exceeds a binding there. Smaller cases always do.
  Case& paged();

  /// The half that any value is held in.
  [[nodiscard]] std::optional<DType> half() const;
  /// Whether devices may round it in different ways, so that only f64 can judge it.
  [[nodiscard]] bool is_rounded() const {
    return leeway != ops::Leeway::None || byte_roundings > 0;
  }
  [[nodiscard]] bool fits_tiny_limits() const;
  [[nodiscard]] bool is_differentiated(std::size_t input) const;
  /// The same values on every device. With `wide`, floats are f64.
  [[nodiscard]] Tensors arguments(const Device& device, bool wide = false) const;
  /// Calls the function in the case's precision.
  [[nodiscard]] Tensors outputs(const Tensors& arguments) const;
  /// A sum of all floating outputs with random weights: its gradient tests every path.
  [[nodiscard]] Tensor loss(const Tensors& arguments) const;
  [[nodiscard]] Tensors gradients(const Tensors& arguments) const;
};

class Table {
 public:
  Case& add(std::string name, std::vector<Input> inputs, Case::Function function);
  [[nodiscard]] static const std::vector<Case>& cases();

 private:
  std::vector<Case> cases_;
};

void add_elementwise_cases(Table& table);
void add_view_cases(Table& table);
void add_indexing_cases(Table& table);
void add_reduction_cases(Table& table);
void add_matmul_cases(Table& table);
void add_packed_cases(Table& table);
void add_rounded_cases(Table& table);
void add_layer_cases(Table& table);
void add_convolution_cases(Table& table);
void add_loss_cases(Table& table);
void add_attention_cases(Table& table);
void add_expert_cases(Table& table);
void add_recurrent_cases(Table& table);

}  // namespace weft::test
