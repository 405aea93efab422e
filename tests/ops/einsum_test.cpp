#include <weft/ops.h>

#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

TEST(Einsum, SaysWhatIsWrongWithAFormula) {
  const Tensor x = random_tensor({2, 3}, 0, device());
  EXPECT_REFUSED(einsum("ij,jk", {x}), "one list of letters for each");
  EXPECT_REFUSED(einsum("", {}), "one list of letters for each");
  EXPECT_REFUSED(einsum("ijk", {x}), "\"ijk\"", "[2, 3]");
  EXPECT_REFUSED(einsum("i1", {x}), "only letters");
  EXPECT_REFUSED(einsum("...i...", {x}), "only letters");
  EXPECT_REFUSED(einsum("ij->k", {x}), "each letter of the result");
  EXPECT_REFUSED(einsum("ij->ii", {x}), "each letter of the result");
  EXPECT_REFUSED(einsum("ij,jk", {x, x}), "axis 0 of [2, 3]", "extent 3");
  EXPECT_REFUSED(einsum("ij", {cast(x, DType::I32)}), "floats");
}

}  // namespace
}  // namespace weft::test
