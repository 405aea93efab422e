#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <string_view>

namespace weft::ops {

/// What a negative id means.
enum class NegativeIds : std::uint8_t { ArePadding, CountFromTheEnd };

/// `found`, which has a part for each of the `ids` into the `rows` rows of a `table`, guarded
/// against ids that stray from it. Such an id throws if its value is known. One that only the
/// device knows cannot be refused without waiting for it, so its part becomes NaN if it has floats.
[[nodiscard]] Tensor without_stray_ids(const Tensor& found, const Tensor& ids, std::int64_t rows,
                                       std::string_view table,
                                       NegativeIds negatives = NegativeIds::ArePadding);

}  // namespace weft::ops
