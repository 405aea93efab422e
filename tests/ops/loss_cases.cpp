#include <weft/losses.h>

#include "ops/table.h"

namespace weft::test {

void add_loss_cases(Table& table) {
  table.add("elementwise_losses", {floats({3, 5}, -4, 4), floats({3, 5}, 0.05F, 0.95F)},
            [](const Tensors& x) {
              constexpr LossReduction kNone = LossReduction::None;
              return Tensors{mse_loss(x[0], x[1], kNone) +
                             binary_cross_entropy_with_logits(x[0], x[1], kNone) +
                             binary_cross_entropy(x[1], sigmoid(x[0]), kNone) +
                             kl_div(x[0], x[1], kNone)};
            });
  table.add(
      "class_losses", {floats({6, 5}, -4, 4), integers({6}, {4, 0, -1, 2, 3, 2}), floats({6})},
      [](const Tensors& x) {
        const ClassLossOptions options{
            .ignore_index = 3, .row_weights = x[2], .label_smoothing = 0.1};
        return Tensors{cross_entropy_loss(x[0], x[1], options) + nll_loss(x[0], x[1], options) +
                       categorical_log_probability(x[0], x[1]) + categorical_entropy(x[0])};
      });
}

}  // namespace weft::test
