#pragma once

// Vectorized and scalar access policies of the elementwise kernel.

#include "kernels/cuda/common.cuh"

namespace denoise::kernels::cuda {

/// The position of an element in a view. `pixel_index` is linear over slices, rows and columns.
struct ElementIndex {
  Extent extent;
  unsigned pixel_index;
  int channel;

  /// Returns the offset from `view.data`, in elements.
  __device__ int64_t compute_offset(const TensorView& view) const {
    if (view.stored_extent.height == extent.height && view.stored_extent.width == extent.width) {
      return int64_t{pixel_index} * view.spec.channel_count + view.first_channel + channel;
    }
    const unsigned row = pixel_index / extent.width;
    return compute_pixel_offset(view, row / extent.height, row % extent.height,
                                pixel_index % extent.width) +
           channel;
  }
};

/// 16-byte accesses. All views must have type Element, and channel ranges aligned to 16 bytes.
template <typename Element>
struct VectorAccess {
  static constexpr int kLaneCount = 16 / sizeof(Element);
  struct alignas(16) Vector {
    Element lanes[kLaneCount];
  };

  __device__ static Vector load_vector(const TensorView& view, const ElementIndex& index) {
    return *reinterpret_cast<const Vector*>(static_cast<const Element*>(view.data) +
                                            index.compute_offset(view));
  }

  __device__ static void store_vector(const TensorView& view, const ElementIndex& index,
                                      const Vector& vector) {
    *reinterpret_cast<Vector*>(static_cast<Element*>(view.data) + index.compute_offset(view)) =
        vector;
  }
};

/// Single-element accesses, for any combination of dtypes and channel counts.
struct ScalarAccess {
  static constexpr int kLaneCount = 1;
  struct Vector {
    float lanes[1];
  };

  __device__ static Vector load_vector(const TensorView& view, const ElementIndex& index) {
    return {{load_element(view.data, view.spec.dtype, index.compute_offset(view))}};
  }

  __device__ static void store_vector(const TensorView& view, const ElementIndex& index,
                                      const Vector& vector) {
    store_element(view.data, view.spec.dtype, index.compute_offset(view), vector.lanes[0]);
  }
};

}  // namespace denoise::kernels::cuda
