#include "ops/packed.h"

#include "ops/common.h"
#include "quant/rows.h"
#include "quant/types.h"

namespace weft {
namespace ops {
namespace {

bool holds_rows(const Type& rows, const Packing& packing) {
  return rows.dtype == DType::U32 && rows.shape.size() == 2 &&
         rows.shape[1] == quant::planes_of(packing.format, packing.width).end;
}

}  // namespace

Packing packing_of(const QuantizedMatrix& matrix) {
  const quant::TypeInfo& info = quant::info_of(matrix.type());
  return {std::string(info.name), info.format, matrix.width(), LeewayScope::current()};
}

std::string Unpack::describe() const {
  return concat("unpack(", packing.name, ", ", packing.width, ")");
}

Types Unpack::infer(const Types& inputs) const {
  require_inputs(holds_rows(inputs[0], packing), describe(), "packed u32 rows", inputs);
  return {{{inputs[0].shape[0], packing.width}, DType::F32}};
}

std::string PackedMatmul::describe() const {
  return concat("packed_matmul(", packing.name, ", ", packing.width, ")",
                ops::describe(packing.leeway));
}

// An x in f64, with which gradients are checked, gives f64 through the composite.
Types PackedMatmul::infer(const Types& inputs) const {
  const Type& x = inputs[0];
  require_inputs(is_floating(x.dtype) && x.shape.size() == 2 && x.shape[1] == packing.width &&
                     holds_rows(inputs[1], packing),
                 describe(), "floats [M, width] and packed u32 rows", inputs);
  return {{{x.shape[0], inputs[1].shape[0]}, widened(x.dtype)}};
}

Tensors PackedMatmul::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                               const Tensors& cotangents) const {
  const Tensor g = narrow_again(cotangents[0], inputs[0].dtype());
  return {graph::make<PackedMatmulGradient>({g, inputs[1]}, packing), Tensor()};
}

Tensors PackedMatmul::composite(const Tensors& inputs) const {
  const Tensor weights = graph::make<Unpack>({inputs[1]}, packing);
  return {product(inputs[0], transpose(cast(weights, widened(inputs[0].dtype()))))};
}

std::string PackedMatmulGradient::describe() const {
  return concat("packed_matmul_gradient(", packing.name, ", ", packing.width, ")",
                ops::describe(packing.leeway));
}

Types PackedMatmulGradient::infer(const Types& inputs) const {
  const Type& g = inputs[0];
  require_inputs(is_floating(g.dtype) && g.shape.size() == 2 && holds_rows(inputs[1], packing) &&
                     g.shape[1] == inputs[1].shape[0],
                 describe(), "floats [M, N] and N packed u32 rows", inputs);
  return {{{g.shape[0], packing.width}, widened(g.dtype)}};
}

Tensors PackedMatmulGradient::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                                       const Tensors& cotangents) const {
  const Tensor x = narrow_again(cotangents[0], inputs[0].dtype());
  return {graph::make<PackedMatmul>({x, inputs[1]}, packing), Tensor()};
}

Tensors PackedMatmulGradient::composite(const Tensors& inputs) const {
  const Tensor weights = graph::make<Unpack>({inputs[1]}, packing);
  return {product(inputs[0], convert(weights, inputs[0].dtype()))};
}

}  // namespace ops

QuantizedMatrix::QuantizedMatrix(Tensor packed, BlockType type, std::int64_t width)
    : packed_(std::move(packed)), type_(type), width_(width) {
  const std::int64_t words = quant::row_words(type, width);
  require(ops::holds_rows(graph::type_of(packed_), ops::packing_of(*this)), "Rows of ", width,
          " weights in ", type, " are packed as u32[rows, ", words, "], not as ",
          graph::type_of(packed_), ".");
}

QuantizedMatrix quantize(const Tensor& weights, BlockType type) {
  ops::require_inputs(weights.rank() == 2 && is_floating(weights.dtype()), "quantize",
                      "floats [out, in]", graph::types_of({weights}));
  const std::int64_t rows = weights.size(0);
  const std::int64_t width = weights.size(1);
  const Shape shape{rows, quant::row_words(type, width)};
  ThreadPool pool;
  std::vector<std::byte> blocks(rows * quant::row_bytes(type, width));
  quant::encode(type, width, weights.to_vector<float>(), blocks, pool);
  std::vector<std::uint32_t> words(element_count(shape));
  quant::pack(type, width, blocks, words, pool);
  return {tensor(words, shape, weights.device()), type, width};
}

Tensor dequantize(const QuantizedMatrix& matrix) {
  return graph::make<ops::Unpack>({matrix.packed()}, ops::packing_of(matrix));
}

Tensor project(const Tensor& x, const QuantizedMatrix& weight, const Tensor& bias) {
  const Shape shape{weight.rows(), weight.width()};
  require(x.rank() >= 1 && x.size(-1) == shape[1], "project takes x [..., ", shape[1],
          "] for a quantised weight ", shape, ", but got ", graph::type_of(x), ".");
  if (bias.defined()) {
    require(bias.shape() == Shape{shape[0]}, "project takes a bias [", shape[0],
            "] for a quantised weight ", shape, ", but got ", graph::type_of(bias), ".");
  }
  const Tensor rows = ops::mixed_operand(ops::as_rows(x));
  Tensor sums = graph::make<ops::PackedMatmul>({rows, weight.packed()}, ops::packing_of(weight));
  if (bias.defined()) sums = sums + bias;
  return reshape(ops::mixed_operand(sums), ops::with_last(x.shape(), shape[0]));
}

Tensor take_rows(const QuantizedMatrix& table, const Tensor& ids) {
  const Tensor rows = take_rows(table.packed(), reshape(ids, {ids.count()}));
  Shape shape = ids.shape();
  shape.push_back(table.width());
  return reshape(dequantize({rows, table.type(), table.width()}), shape);
}

}  // namespace weft
