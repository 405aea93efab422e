#pragma once

#include <initializer_list>
#include <random>
#include <span>

#include "compiler/random/graph.h"

namespace weft::test {

/// No operand and no Variable is larger in magnitude, so no step has a slope of more than a few.
inline constexpr double kOperandBound = 2;
/// More than the compiler takes for a small map, and than a page of the device "tiny_limits".
inline constexpr std::int64_t kMostElements = 5000;

/// Grows a random graph. Each draw is a statement of its own, since the order in which a call's
/// arguments are evaluated differs between compilers.
class GraphBuilder {
 public:
  using Element = std::function<Real(const Arrays&, const Index&)>;

  GraphBuilder(std::uint32_t seed, Device device) : random_(seed), device_(std::move(device)) {}
  RandomGraph build() &&;

  int below(std::int64_t limit) { return static_cast<int>(random_() % limit); }
  bool one_in(int odds) { return below(odds) == 0; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }
  /// Mostly small and often odd; now and then wider than a tile, or 0.
  std::int64_t extent();

  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] Shape shape(int x) const { return graph_.nodes[x].shape; }
  [[nodiscard]] int rank(int x) const { return static_cast<int>(shape(x).size()); }
  [[nodiscard]] DType dtype(int x) const { return graph_.nodes[x].dtype; }
  [[nodiscard]] double bound(int x) const { return graph_.nodes[x].bound; }

  /// Any value, but mostly a recent one, so that chains form.
  int pick();
  /// `x` as f32 within `kOperandBound`.
  int tamed(int x);
  /// An f32 operand of this shape: an old value, one cut or stretched to fit, or a new one.
  int operand(const Shape& shape);
  /// An operand that broadcasts to this shape.
  int partner(Shape shape);
  /// A tensor that the function captures. The type holds the values exactly.
  int constant(const Shape& shape, const std::vector<double>& values, DType dtype = DType::F32);
  /// The same, of whole multiples of `unit` from `low` · `unit` to `high` · `unit`.
  int multiples(const Shape& shape, double unit, int low, int high, DType dtype = DType::F32);

  int add(RandomNode node);
  /// The same for a node that is defined element by element.
  int add(RandomNode node, const Element& element);

 private:
  int leaf(const Shape& shape);
  int source(const char* text, const Shape& shape, std::vector<int>& list);

  std::mt19937 random_;
  Device device_;
  RandomGraph graph_;
  std::vector<int> pool_;  ///< The nodes that later steps may build on.
};

/// Adds nodes that build on `x`, and returns the last; or `x`, if the step does not suit its shape.
using Step = int (*)(GraphBuilder& g, int x);

/// These move elements of any type.
std::span<const Step> view_steps();
/// These take an operand, as `GraphBuilder::tamed` gives it.
std::span<const Step> elementwise_steps();
std::span<const Step> summing_steps();
std::span<const Step> image_steps();

int reshaped(GraphBuilder& g, int x, const Shape& shape);
int permuted(GraphBuilder& g, int x, const std::vector<int>& axes);
int stretched(GraphBuilder& g, int x, const Shape& shape);
int sliced(GraphBuilder& g, int x, int axis, std::int64_t begin, std::int64_t count,
           std::int64_t step = 1);
int widened(GraphBuilder& g, int x);
int scaled(GraphBuilder& g, int x, double factor);
int squashed(GraphBuilder& g, int x);
int added(GraphBuilder& g, int a, int b);

}  // namespace weft::test
