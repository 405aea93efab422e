#pragma once

#include <weft/detail/export.h>

#include <concepts>
#include <initializer_list>
#include <optional>
#include <vector>

namespace weft {

/// The axes that an op works on: one, as in `sum(x, 1)`; several, as in `sum(x, {0, 2})`; or all,
/// as in `sum(x)` and `sum(x, {}, true)`.
class WEFT_API Axes {
 public:
  /// All axes.
  Axes() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  /// One axis. It cannot be a bool, so `sum(x, true)` does not compile.
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Axes(T axis) : list_(std::vector{static_cast<int>(axis)}) {}
  /// Several.
  Axes(std::initializer_list<int> axes) : Axes(std::vector(axes)) {}
  /// A list that was computed. It throws if that is empty, which might mean all axes or none.
  Axes(std::vector<int> axes);
  // NOLINTEND(google-explicit-constructor)

  /// These axes and no others. An op over none of them leaves each element by itself.
  [[nodiscard]] static Axes exactly(std::vector<int> axes);

  /// Nothing stands for all axes.
  [[nodiscard]] const std::optional<std::vector<int>>& list() const { return list_; }

 private:
  std::optional<std::vector<int>> list_;
};

}  // namespace weft
