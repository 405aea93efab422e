target_sources(weft PRIVATE
  array.cpp
  backend.cpp
  blas.cpp
  formula.cpp
  huge_pages.cpp
  kernels/attention.cpp
  kernels/attention_head.cpp
  kernels/byte_heads.cpp
  kernels/cached_attention.cpp
  kernels/convolution.cpp
  kernels/delta_rule.cpp
  kernels/elementwise.cpp
  kernels/experts.cpp
  kernels/indexing.cpp
  kernels/loss.cpp
  kernels/matmul.cpp
  kernels/norm.cpp
  kernels/packed.cpp
  kernels/product.cpp
  kernels/reduce.cpp
  kernels/rows.cpp
  kernels/sample.cpp
  kernels/scan.cpp
  kernels/sort.cpp
  lowering.cpp
  memory.cpp
  simd/byte_products.cpp
  simd/maps.cpp
  simd/packed.cpp
  simd/packed_products.cpp
  simd/products.cpp
  simd/rows.cpp
  simd/softmax.cpp
)

if(WEFT_BLAS)
  target_link_libraries(weft PRIVATE BLAS::BLAS)
  set(of_blas SOURCE blas.cpp TARGET_DIRECTORY weft PROPERTY)
  set_property(${of_blas} COMPILE_DEFINITIONS WEFT_BLAS)
  if(APPLE)
    set_property(${of_blas} COMPILE_DEFINITIONS WEFT_BLAS WEFT_ACCELERATE ACCELERATE_NEW_LAPACK)
  else()
    set_property(${of_blas} INCLUDE_DIRECTORIES ${WEFT_CBLAS_INCLUDE_DIR})
  endif()
endif()

# On ARM, GCC moves loads early and keeps values for later turns of a loop, and the kernels then spill.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  file(GLOB kernels simd/*.cpp)
  set_property(SOURCE ${kernels} TARGET_DIRECTORY weft APPEND PROPERTY
    COMPILE_OPTIONS -fno-schedule-insns -fno-predictive-commoning)
endif()
