#include "ops/stray_ids.h"

#include <weft/ops.h>

#include <cmath>

#include "base/fail.h"
#include "graph/node.h"
#include "graph/scope.h"

namespace weft::ops {
namespace {

/// Whether the value of `x` can be read without computing anything.
bool is_known(const Tensor& x) {
  const auto lock = graph::node_of(x).context->lock();
  return graph::data_of(x) != nullptr && !graph::Scope::outermost(graph::Scope::Kind::Trace);
}

}  // namespace

Tensor without_stray_ids(const Tensor& found, const Tensor& ids, std::int64_t rows,
                         std::string_view table, NegativeIds negatives) {
  const bool wraps = negatives == NegativeIds::CountFromTheEnd && ids.dtype() != DType::U32;
  if (is_known(ids)) {
    for (const std::int64_t id : ids.to_vector<std::int64_t>()) {
      require(id < rows && (!wraps || id >= -rows), "The id ", id, " lies beyond the ", rows,
              " rows of ", table, '.');
    }
    return found;
  }
  if (!is_floating(found.dtype())) return found;
  Shape column = ids.shape();
  column.resize(found.rank(), 1);
  const Tensor id = broadcast_to(reshape(ids, column), found.shape());
  const Tensor is_stray = wraps ? id >= rows || id < -rows : id >= rows;
  // This joins the kernel that computes `found`. A sum leaves the backward pass as it is, and
  // adding -0 changes no bit.
  return found + where(is_stray, NAN, full({}, -0.0, found.dtype(), found.device()));
}

}  // namespace weft::ops
