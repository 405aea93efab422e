#pragma once

#include <memory>
#include <utility>

namespace weft::detail {

/// A shared pointer that a move copies, so that a class which holds one is never left empty.
template <class T>
class Handle : public std::shared_ptr<T> {
 public:
  Handle() = default;
  template <class U>
  Handle(std::shared_ptr<U> pointer)  // NOLINT(google-explicit-constructor)
      : std::shared_ptr<T>(std::move(pointer)) {}
  Handle(const Handle&) = default;
  Handle& operator=(const Handle&) = default;
  ~Handle() = default;
};

}  // namespace weft::detail
