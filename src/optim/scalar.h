#pragma once

#include <weft/tensor.h>

#include <vector>

namespace weft::optim {

/// A scalar that is uploaded, so that no kernel is compiled for its value.
template <class T>
[[nodiscard]] Tensor scalar(T value, const Device& device) {
  return tensor(std::vector<T>{value}, {}, device);
}

}  // namespace weft::optim
