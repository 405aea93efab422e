// A convolution and the gradient of its weights are each a GEMM with one operand of `Patches`.

#include "compiler/formula.h"
#include "gpu/kernels/gemm.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/work.h"
#include "ops/matmul.h"

namespace weft::gpu {
namespace {

/// [G, O, C, height, width] as [G, O, height, width, C], which is the order of a patch.
View channels_last(const View& weights) { return weights.transposed(2, 3).transposed(3, 4); }

/// A dense copy, with zeros that make the last axis a multiple of four.
View padded_copy(Lowering& lowering, const View& from) {
  Shape shape = from.shape;
  const std::int64_t width = shape.back() = round_up<std::int64_t>(shape.back(), 4);
  View to = lowering.scratch(from.dtype, shape);
  lowering.add(concat("channels together ", from.shape), 0, [&](Kernel& k) {
    const TeamItem item = launch_elements(k, to.count(), 4);
    const Operand line =
        k.operand("source", from).within(static_cast<int>(shape.size()) - 1, item.index / width);
    k.operand("result", to, Reach::OwnRows)
        .only_if(item.live)
        .store(item.index, line.load(item.index % width, 4));
  });
  return to;
}

/// An image that can be loaded at least four channels at a time.
View in_vectors(Lowering& lowering, const View& image) {
  return image.strides.back() == 1 && image.shape.back() % 4 == 0 ? image
                                                                  : padded_copy(lowering, image);
}

/// What a `Product` needs to know of the patches [G, windows, taps · C].
View matrices_of(const Patches& patches) {
  const Shape& image = patches.image.shape;
  const auto& [down, across] = patches.spec.windows;
  return View::dense(
      -1, patches.image.dtype,
      {image[3], image[0] * down.count * across.count, patches.spec.taps() * image[4]});
}

void multiply(Lowering& lowering, const View& a, const View& b, const Patches& patches,
              const compiler::Formula& epilogue) {
  const Task task{.op = std::make_shared<ops::Matmul>(),
                  .inputs = {a, b},
                  .outputs = {View::dense(-1, DType::F32, {a.shape[0], a.shape[1], b.shape[2]})},
                  .epilogue = epilogue};
  Product product(task);
  product.patches = patches;
  lower_product(lowering, task, product);
}

}  // namespace

void lower_convolution(Lowering& lowering, const Task& task) {
  const Patches patches{in_vectors(lowering, task.inputs[0]),
                        task.op->as<ops::Convolution>()->spec};
  const View a = matrices_of(patches);
  View weights = channels_last(task.inputs[1]);
  if (!weights.is_dense() || weights.shape.back() % 4 != 0)
    weights = padded_copy(lowering, weights);
  const View rows = *weights.reshaped({a.shape[0], weights.shape[1], a.shape[2]});
  multiply(lowering, a, rows.transposed(1, 2), patches, *task.epilogue);
}

void lower_convolution_weight_gradient(Lowering& lowering, const Task& task) {
  const ops::ConvolutionSpec& spec = task.op->as<ops::ConvolutionWeightGradient>()->spec;
  const Patches patches{in_vectors(lowering, task.inputs[0]), spec, false};
  const View b = matrices_of(patches);
  const View& cotangent = task.inputs[1];
  const Shape by_window{b.shape[0], b.shape[1], cotangent.shape.back()};
  std::optional<View> rows = cotangent.reshaped(by_window);
  if (!rows || cotangent.strides.back() != 1) {
    rows = padded_copy(lowering, cotangent).sliced(4, 0, by_window[2]).reshaped(by_window);
  }

  const View& gradient = task.outputs[0];
  const View sums =
      lowering.scratch(DType::F32, {b.shape[0], by_window[2], spec.windows[0].size,
                                    spec.windows[1].size, patches.image.shape.back()});
  const compiler::Formula store{
      sums.count(), {{.kind = compiler::Term::Kind::Result}}, {{0, sums.coalesced()}}};
  multiply(lowering, rows->transposed(1, 2), b, patches, store);
  const View ordered = sums.sliced(4, 0, gradient.shape[2]).transposed(3, 4).transposed(2, 3);
  lower_map(lowering, *compiler::copy_task(ordered, gradient).epilogue);
}

}  // namespace weft::gpu
