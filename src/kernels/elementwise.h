#pragma once

// The elementwise prologue and epilogue of every kernel, for GPU scalars and CPU vectors.
// `Math` provides mul(a, b), fma(a, b, c) and select_positive(condition, if_true, if_false).

#ifdef __CUDACC__
#define DENOISE_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define DENOISE_HOST_DEVICE inline __attribute__((always_inline))
#endif

// A macro, because Highway needs a separate definition for each instruction set.
#define DENOISE_DEFINE_ELEMENTWISE(Math)                                                         \
  /** Maps a stored y to z; see KernelInput. */                                                  \
  template <typename Value>                                                                      \
  DENOISE_HOST_DEVICE Value activation_forward(Value y, Value scale, Value shift, Value slope) { \
    const Value normalized = Math::fma(y, scale, shift);                                         \
    return Math::select_positive(normalized, normalized, Math::mul(normalized, slope));          \
  }                                                                                              \
  /** Multiplies the gradient with respect to z by the activation's derivative. */               \
  template <typename Value>                                                                      \
  DENOISE_HOST_DEVICE Value activation_backward(Value dz, Value y, Value scale, Value shift,     \
                                                Value slope) {                                   \
    return Math::select_positive(Math::fma(y, scale, shift), dz, Math::mul(dz, slope));          \
  }                                                                                              \
  /** The gradient with respect to y; see GradOutput. */                                         \
  template <typename Value>                                                                      \
  DENOISE_HOST_DEVICE Value batch_norm_backward(Value gradient, Value y, Value gradient_factor,  \
                                                Value y_factor, Value offset) {                  \
    return Math::fma(gradient, gradient_factor, Math::fma(y, y_factor, offset));                 \
  }
