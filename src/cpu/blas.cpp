#include "cpu/blas.h"

#include <algorithm>
#include <limits>

#include "base/fail.h"

#if defined(WEFT_ACCELERATE)
#include <Accelerate/Accelerate.h>
#elif defined(WEFT_BLAS)
#include <cblas.h>
#endif

namespace weft::cpu::blas {

#ifdef WEFT_BLAS

namespace {

bool is_row_major(const Matrix& matrix) {
  return matrix.column_stride == 1 && matrix.row_stride >= matrix.columns;
}

auto order_of(const Matrix& matrix) { return is_row_major(matrix) ? CblasNoTrans : CblasTrans; }

int leading_stride(const Matrix& matrix) {
  return static_cast<int>(is_row_major(matrix) ? matrix.row_stride : matrix.column_stride);
}

}  // namespace

bool takes(const Matrix& matrix) {
  const std::int64_t largest =
      std::max({matrix.rows, matrix.columns, matrix.row_stride, matrix.column_stride});
  return matrix.dtype == DType::F32 && largest <= std::numeric_limits<int>::max() &&
         (is_row_major(matrix) || is_row_major(matrix.transposed()));
}

void multiply(const Matrix& a, const Matrix& b, const Matrix& c) {
  cblas_sgemm(CblasRowMajor, order_of(a), order_of(b), static_cast<int>(c.rows),
              static_cast<int>(c.columns), static_cast<int>(a.columns), 1, a.at<float>(0),
              leading_stride(a), b.at<float>(0), leading_stride(b), 0, c.at<float>(0),
              leading_stride(c));
}

#else

bool takes(const Matrix& /*matrix*/) { return false; }

void multiply(const Matrix& /*a*/, const Matrix& /*b*/, const Matrix& /*c*/) {
  fail(ErrorKind::Unsupported, "This build has no BLAS; configure it with -DWEFT_BLAS=ON.");
}

#endif

}  // namespace weft::cpu::blas
