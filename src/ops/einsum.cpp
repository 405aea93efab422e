// Einstein's notation, as permutations and batched products.

#include <weft/ops.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "ops/common.h"

namespace weft {
namespace {

constexpr std::int64_t kMostOperands = 32;
constexpr int kMostAxes = 32;
constexpr std::string_view kEllipsis = "...";

/// A character for each axis. The axes under an ellipsis get the codes from 1, counted from the
/// last, so that they broadcast as shapes do.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

template <class Predicate>
Labels those_of(Labels labels, const Predicate& is_wanted) {
  std::erase_if(labels, [&](char label) { return !is_wanted(label); });
  return labels;
}

Labels ellipsis_of(int axes) {
  Labels labels;
  for (; axes > 0; --axes) labels += static_cast<char>(axes);
  return labels;
}

struct Formula {
  Formula(std::string_view given, const Tensors& operands) : text(given) {
    std::erase(text, ' ');
    const std::size_t arrow = text.find("->");
    const std::string left = text.substr(0, arrow);
    check(
        std::ranges::count(left, ',') + 1 == std::ssize(operands),
        concat("it must have one list of letters for each of the ", operands.size(), " operands"));
    int widest = 0;
    std::size_t begin = 0;
    for (const Tensor& operand : operands) {
      const std::string term = left.substr(begin, left.find(',', begin) - begin);
      begin += term.size() + 1;
      const int unnamed =
          std::max(operand.rank() - static_cast<int>(std::ranges::count_if(term, is_letter)), 0);
      widest = std::max(widest, unnamed);
      inputs.push_back(labels_of(term, unnamed));
      check(std::ssize(inputs.back()) == operand.rank(),
            concat('"', term, "\" must name each axis of ", operand.shape()));
    }

    Labels named;
    for (const Labels& labels : inputs) named += labels;
    if (arrow == std::string::npos) {
      result = those_of(named,
                        [&](char c) { return is_letter(c) && std::ranges::count(named, c) == 1; });
      std::ranges::sort(result);
      result.insert(0, ellipsis_of(widest));
      return;
    }
    result = labels_of(text.substr(arrow + 2), widest);
    check(std::ranges::all_of(
              result, [&](char c) { return has(named, c) && std::ranges::count(result, c) == 1; }),
          "each letter of the result must stand there once, and in an operand too");
  }

  void check(bool holds, const std::string& remedy) const {
    require(holds, "einsum cannot follow \"", text, "\"; ", remedy, '.');
  }

  [[nodiscard]] Labels labels_of(std::string term, int unnamed) const {
    const std::size_t dots = term.find(kEllipsis);
    if (dots != std::string::npos) term.erase(dots, kEllipsis.size());
    check(std::ranges::all_of(term, is_letter), "a list may hold only letters and one \"...\"");
    return dots == std::string::npos ? term : term.insert(dots, ellipsis_of(unnamed));
  }

  std::string text;
  std::vector<Labels> inputs;
  Labels result;
};

/// A tensor whose axes have labels.
struct Factor {
  [[nodiscard]] int axis(char label) const { return static_cast<int>(labels.find(label)); }

  [[nodiscard]] Shape extents(const Labels& of) const {
    Shape shape;
    for (const char label : of) shape.push_back(values.size(axis(label)));
    return shape;
  }

  [[nodiscard]] Tensor in_order(const Labels& order) const {
    std::vector<int> axes;
    for (const char label : order) axes.push_back(axis(label));
    return permute(values, axes);
  }

  /// Three runs of axes, each as one.
  [[nodiscard]] Tensor as_matrices(const Labels& batch, const Labels& rows,
                                   const Labels& columns) const {
    return reshape(in_order(batch + rows + columns),
                   {element_count(extents(batch)), element_count(extents(rows)),
                    element_count(extents(columns))});
  }

  /// Sums over the axes that are not `needed`.
  void keep_only(const Labels& needed) {
    std::vector<int> summed;
    for (const char label : labels) {
      if (!has(needed, label)) summed.push_back(axis(label));
    }
    if (!summed.empty()) values = sum(values, summed);
    labels = those_of(labels, [&](char label) { return has(needed, label); });
  }

  /// Of two axes with one label only the diagonal stays, as the last axis.
  void take_diagonals() {
    for (int first = 0; first < values.rank();) {
      const char label = labels[first];
      const std::size_t second = labels.find(label, first + 1);
      if (second == Labels::npos) {
        ++first;
        continue;
      }
      const std::int64_t extent = values.size(first);
      const Labels others = labels.substr(0, first) + labels.substr(first + 1, second - first - 1) +
                            labels.substr(second + 1);
      std::vector<int> order;
      for (int i = 0; i < values.rank(); ++i) {
        if (i != first && std::cmp_not_equal(i, second)) order.push_back(i);
      }
      order.insert(order.end(), {first, static_cast<int>(second)});
      values = slice(flatten(permute(values, order), -2), -1, {}, {}, extent + 1);
      labels = others + label;
    }
  }

  Tensor values;
  Labels labels;
};

/// The product of a and b, summed over the axes that are not `needed`.
Factor contract(Factor a, Factor b, const Labels& needed) {
  a.keep_only(needed + b.labels);
  b.keep_only(needed + a.labels);
  const Labels shared = those_of(a.labels, [&](char c) { return has(b.labels, c); });
  const Labels batch = those_of(shared, [&](char c) { return has(needed, c); });
  const Labels summed = those_of(shared, [&](char c) { return !has(needed, c); });
  const Labels rows = those_of(a.labels, [&](char c) { return !has(shared, c); });
  const Labels columns = those_of(b.labels, [&](char c) { return !has(shared, c); });

  const Tensor left = a.as_matrices(batch, rows, summed);
  const Tensor right = b.as_matrices(batch, summed, columns);
  Shape shape = a.extents(batch + rows);
  for (const std::int64_t extent : b.extents(columns)) shape.push_back(extent);
  return {reshape(summed.empty() ? left * right : matmul(left, right), shape),
          batch + rows + columns};
}

/// The operands, with each axis of extent 1 stretched to what its label has elsewhere.
std::vector<Factor> factors_of(const Formula& formula, const Tensors& operands) {
  std::map<char, std::int64_t> extents;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    for (int axis = 0; axis < operands[i].rank(); ++axis) {
      const std::int64_t own = operands[i].size(axis);
      std::int64_t& known = extents.try_emplace(formula.inputs[i][axis], own).first->second;
      formula.check(known == own || known == 1 || own == 1,
                    concat("axis ", axis, " of ", operands[i].shape(), " must have the extent ",
                           known, " that it has elsewhere"));
      if (known == 1) known = own;
    }
  }
  std::vector<Factor> factors;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Shape shape;
    for (const char label : formula.inputs[i]) shape.push_back(extents[label]);
    factors.push_back({broadcast_to(operands[i], shape), formula.inputs[i]});
    factors.back().take_diagonals();
  }
  return factors;
}

}  // namespace

Tensor einsum(std::string_view formula_text, const Tensors& operands) {
  const auto fits = [](const Tensor& x) { return is_floating(x.dtype()) && x.rank() <= kMostAxes; };
  ops::require_inputs(
      std::ssize(operands) <= kMostOperands && std::ranges::all_of(operands, fits), "einsum",
      concat("up to ", kMostOperands, " tensors of floats, with up to ", kMostAxes, " axes each"),
      graph::types_of(operands));
  const Formula formula(formula_text, operands);
  const std::vector<Factor> factors = factors_of(formula, operands);
  Factor total = factors[0];
  for (std::size_t i = 1; i < factors.size(); ++i) {
    Labels needed = formula.result;
    for (std::size_t later = i + 1; later < factors.size(); ++later)
      needed += factors[later].labels;
    total = contract(total, factors[i], needed);
  }
  total.keep_only(formula.result);
  return total.in_order(formula.result);
}

}  // namespace weft
