// Three rounds of a matrix product and a vector sum with rocBLAS.
#include <hip/hip_runtime_api.h>
#include <rocblas/rocblas.h>

int main() {
  const int side = 512, elements = side * side;
  const float one = 1;
  const rocblas_operation plain = rocblas_operation_none;
  rocblas_handle blas;
  float *a;
  if (rocblas_create_handle(&blas) || hipMalloc((void **)&a, 3 * elements * sizeof(float))) return 1;
  float *b = a + elements, *c = b + elements;
  for (int round = 0; round < 3; round++) {
    if (rocblas_sgemm(blas, plain, plain, side, side, side, &one, a, side, b, side, &one, c, side)) return 2;
    if (rocblas_saxpy(blas, elements, &one, a, 1, b, 1)) return 3;
  }
  return hipDeviceSynchronize() || rocblas_destroy_handle(blas);
}
