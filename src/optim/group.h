#pragma once

#include <weft/optim.h>

#include <functional>
#include <string>
#include <vector>

namespace weft::optim {

/// What a rule knows about the step. All are scalars.
struct Step {
  Tensor applied;          ///< bool: whether the step may change anything.
  Tensor gradient_factor;  ///< Unscales and clips.
  Tensor rate;

  /// Assigns `value` if the step is applied.
  void assign(const Variable& variable, const Tensor& value) const;
  /// Makes these scalars and `others` views of one tensor. They are then computed once rather than
  /// per element, and take one binding of the kernel that uses them.
  [[nodiscard]] Step gathered(const std::vector<Tensor*>& others = {}) const;
};

/// Parameters in flat Variables, and the rule that updates them.
struct Group {
  std::vector<Variable> variables;
  State state;
  /// Takes one gradient for each of `variables`, not yet multiplied by the step's factor.
  std::function<void(const Tensors&, const Step&)> update;
};

/// Parameters of one kind, packed.
struct Flat {
  std::string name;
  Variable variable;
  bool decays = false;
};

/// Whether Muon itself updates `parameter`, and not its `others`.
[[nodiscard]] bool is_orthogonalized(const Variable& parameter, const Muon& rule);
/// The name of the flat Variable into which `rule` packs `parameter`. Its moments have the same
/// layout, and in a State the names "RULE.FLAT.MOMENT".
[[nodiscard]] std::string flat_name(const Variable& parameter, const Rule& rule);
/// "matrices", which decay, and "vectors", as far as there are any.
[[nodiscard]] std::vector<Flat> pack_by_rank(const std::vector<Variable>& parameters);
/// A Variable of zeros like `variable`, entered in `state`.
Variable add_moment(State& state, const std::string& name, const Variable& variable);

void require_decay_rate(const char* name, double value);
void require_weight_decay(double value);

[[nodiscard]] std::vector<Group> groups_for(const std::vector<Variable>& parameters,
                                            const AdamW& rule);
[[nodiscard]] std::vector<Group> groups_for(const std::vector<Variable>& parameters,
                                            const Adam& rule);
[[nodiscard]] std::vector<Group> groups_for(const std::vector<Variable>& parameters,
                                            const Sgd& rule);
[[nodiscard]] std::vector<Group> groups_for(const std::vector<Variable>& parameters,
                                            const Muon& rule);

}  // namespace weft::optim
