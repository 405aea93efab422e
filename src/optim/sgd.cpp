#include <weft/ops.h>

#include "base/fail.h"
#include "optim/group.h"

namespace weft::optim {

std::vector<Group> groups_for(const std::vector<Variable>& parameters, const Sgd& rule) {
  require_decay_rate("momentum", rule.momentum);
  require(!rule.nesterov || rule.momentum > 0, "Nesterov's SGD needs a momentum above 0.");
  require_weight_decay(rule.weight_decay);

  std::vector<Group> groups;
  for (const Flat& flat : pack_by_rank(parameters)) {
    Group& group = groups.emplace_back(Group{.variables = {flat.variable}});
    Variable velocity;
    if (rule.momentum > 0) {
      velocity = add_moment(group.state, concat("sgd.", flat.name, ".velocity"), flat.variable);
    }
    group.update = [rule, flat, velocity](const Tensors& gradients, const Step& whole) {
      const Step step = whole.gathered();
      const Tensor weights = flat.variable.value();
      Tensor direction = gradients[0] * step.gradient_factor;
      if (flat.decays && rule.weight_decay > 0) direction = direction + weights * rule.weight_decay;
      if (velocity) {
        const Tensor moving = velocity.value() * rule.momentum + direction;
        step.assign(velocity, moving);
        direction = rule.nesterov ? direction + moving * rule.momentum : moving;
      }
      step.assign(flat.variable, weights - step.rate * direction);
    };
  }
  return groups;
}

}  // namespace weft::optim
