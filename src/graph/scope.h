#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "graph/node.h"

namespace weft::graph {

/// What the copies of a Variable share. It holds a value, or is a member of a flat Variable.
struct State {
  Device device;
  Type type;
  Tensor value{};

  std::shared_ptr<State> flat{};  ///< For a member,
  int part = 0;                   ///< which of its parts it is,
  std::int64_t first = 0;         ///< and where that begins.

  std::vector<std::int64_t> part_sizes{};  ///< For a flat Variable,
  std::weak_ptr<Node> split{};             ///< and the latest node that cuts its value into them.

  /// Changes when packing moves it or one of its members, which outdates every trace of it.
  int layout = 0;
  /// The buffer through which compiled functions last saw it, if it is small.
  std::unique_ptr<Data> home{};
};

/// A transform that is open on this thread. It stands between Variables and their values: a trace
/// replaces them by placeholders, and a gradient by the tensors that it differentiates for.
class Scope {
 public:
  enum class Kind : std::uint8_t { Trace, Gradient };

  struct Binding {
    std::shared_ptr<State> state;
    Tensor first;
    Tensor current;
    bool is_read = false;  ///< Within this scope or one inside it.
  };

  explicit Scope(Kind kind);
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  /// Whether this thread is inside any.
  [[nodiscard]] static bool is_open();
  /// The outermost open scope of this kind, or null.
  [[nodiscard]] static const Scope* outermost(Kind kind);
  /// The value of a Variable that is not a member, as this thread sees it.
  [[nodiscard]] static Tensor read(const std::shared_ptr<State>& state);
  static void write(const std::shared_ptr<State>& state, const Tensor& value);

  /// Makes `value` the Variable's value in this scope, unless it has one already.
  Binding& bind(const std::shared_ptr<State>& state, const Tensor& value);
  [[nodiscard]] const std::vector<Binding>& bindings() const { return bindings_; }
  /// Whether the node is older than this scope.
  [[nodiscard]] bool is_after(const Node& node) const { return node.sequence < start_; }

 private:
  /// Null if this scope leaves the Variable to those around it.
  Binding* find(const std::shared_ptr<State>& state);

  Kind kind_;
  std::uint64_t start_;
  Scope* outer_;
  std::vector<Binding> bindings_;
  std::unordered_map<const State*, std::size_t> index_;
};

/// Throws if this thread is tracing, where one cannot do `action`.
void forbid_in_trace(const char* action);

}  // namespace weft::graph
