// The part of devices.h that the op table needs in WebAssembly, where GoogleTest is not linked.

#include "base/arithmetic.h"
#include "support/devices.h"

namespace weft::test {
namespace {

std::uint32_t random_word(std::uint32_t seed, std::size_t index) {
  return hash(hash(0U, seed), static_cast<std::uint32_t>(index));
}

}  // namespace

std::vector<float> random_values(std::int64_t count, std::uint32_t seed, float low, float high) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const float unit = static_cast<float>(random_word(seed, i) >> kUniformShift) * kUniformStep;
    values[i] = low + (high - low) * unit;
  }
  return values;
}

Tensor random_tensor(const Shape& shape, std::uint32_t seed, const Device& device, float low,
                     float high) {
  return tensor(random_values(element_count(shape), seed, low, high), shape, device);
}

Tensor random_ids(const Shape& shape, std::int32_t limit, std::uint32_t seed,
                  const Device& device) {
  std::vector<std::int32_t> ids(element_count(shape));
  for (std::size_t i = 0; i < ids.size(); ++i) {
    ids[i] = static_cast<std::int32_t>(random_word(seed, i) % limit);
  }
  return tensor(ids, shape, device);
}

}  // namespace weft::test
