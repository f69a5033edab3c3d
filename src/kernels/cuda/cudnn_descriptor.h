#pragma once

// A wrapper of cuDNN's backend descriptors, and the operation graph of a convolution.

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/cuda/cudnn.h"

namespace denoise::kernels::cuda {

/// The unique IDs of the input, weight and output tensors in an operation graph.
inline constexpr std::array<int64_t, 3> kConvTensorIds{'x', 'w', 'y'};

/// Throws Error unless `status` is CUDNN_STATUS_SUCCESS.
void check_cudnn(cudnnStatus_t status);

/// A reference-counted backend descriptor. Copies refer to the same descriptor.
class CudnnDescriptor {
 public:
  explicit CudnnDescriptor(cudnnBackendDescriptorType_t type);

  [[nodiscard]] cudnnBackendDescriptor_t get_handle() const { return handle_.get(); }

  template <typename Value>
  CudnnDescriptor& set_attribute(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                                 Value value) {
    check_cudnn(
        cudnnBackendSetAttribute(get_handle(), name, type, 1, static_cast<const void*>(&value)));
    return *this;
  }

  CudnnDescriptor& set_attribute(cudnnBackendAttributeName_t name,
                                 const std::vector<int64_t>& values);

  /// Retains `child`, because cuDNN may store a pointer to it.
  CudnnDescriptor& set_attribute(cudnnBackendAttributeName_t name, const CudnnDescriptor& child);

  CudnnDescriptor& finalize();

  /// Returns the prefix of `buffer` that contains the attribute's values.
  template <typename Value>
  std::span<Value> read_attribute(cudnnBackendAttributeName_t name,
                                  cudnnBackendAttributeType_t type, std::span<Value> buffer) const {
    int64_t value_count = 0;
    check_cudnn(cudnnBackendGetAttribute(get_handle(), name, type, std::ssize(buffer), &value_count,
                                         static_cast<void*>(buffer.data())));
    return buffer.first(std::min<size_t>(value_count, buffer.size()));
  }

 private:
  std::vector<CudnnDescriptor> children_;
  std::shared_ptr<void> handle_;
};

/// Returns a finalized graph with one convolution operation.
CudnnDescriptor create_operation_graph(cudnnHandle_t handle, const ConvProblem& problem);

}  // namespace denoise::kernels::cuda
