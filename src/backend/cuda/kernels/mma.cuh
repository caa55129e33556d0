#pragma once

// c (16 × 8) += a (16 × 8) · b (8 × 8) on the tensor cores. With g = lane / 4 and t = lane % 4, a lane holds
// a at (g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4); b at (t, g), (t + 4, g); c at (g, 2t), (g, 2t + 1) and 8 rows
// down.

#include "backend/cuda/kernels/scalar.cuh"

namespace tenfold::cuda::kernels {

__device__ inline void mma(double& c0, double& c1, double& c2, double& c3, const double (&a)[4], const double (&b)[2]) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+d"(c0), "+d"(c1), "+d"(c2), "+d"(c3)
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#else
  const auto quarter = [](double& first, double& second, double left, double right) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+d"(first), "+d"(second)
        : "d"(left), "d"(right));
  };
  quarter(c0, c1, a[0], b[0]);
  quarter(c2, c3, a[1], b[0]);
  quarter(c0, c1, a[2], b[1]);
  quarter(c2, c3, a[3], b[1]);
#endif
}

__device__ inline void mma(double (&c)[4], const double (&a)[4], const double (&b)[2]) {
  mma(c[0], c[1], c[2], c[3], a, b);
}

__device__ inline void mma(WideComplex (&c)[4], const WideComplex (&a)[4], const WideComplex (&b)[2]) {
  const double a_re[] = {a[0].re, a[1].re, a[2].re, a[3].re};
  const double a_im[] = {a[0].im, a[1].im, a[2].im, a[3].im};
  mma(c[0].re, c[1].re, c[2].re, c[3].re, a_re, {b[0].re, b[1].re});
  mma(c[0].im, c[1].im, c[2].im, c[3].im, a_re, {b[0].im, b[1].im});
  mma(c[0].re, c[1].re, c[2].re, c[3].re, a_im, {-b[0].im, -b[1].im});
  mma(c[0].im, c[1].im, c[2].im, c[3].im, a_im, {b[0].re, b[1].re});
}

/// The tensor cores cut off the low 13 bits, so adding half of that first rounds to nearest.
__device__ inline unsigned to_tf32(float value) { return __float_as_uint(value) + 0x1000U; }

__device__ inline void mma_tf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

/// Each word holds two terms in half precision, so the sum runs over 16. It is rounded toward zero.
__device__ inline void mma(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

}  // namespace tenfold::cuda::kernels
