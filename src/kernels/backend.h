#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "kernels/batch_norm.h"
#include "kernels/kernel.h"
#include "kernels/loss.h"

namespace denoise::kernels {

/// Non-owning pointers to contiguous fp32 tensors, slices x height x width x channels.
struct Batch {
  const float* inputs = nullptr;
  const float* targets = nullptr;
};

/// The device interface of the engine. Not thread-safe. On a GPU, calls are asynchronous and
/// ordered with each other and with LibTorch's operations.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Returns a buffer of `size_bytes` that is aligned to kAlignment, or throws MemoryError.
  virtual std::shared_ptr<std::byte> allocate(Bytes size_bytes) = 0;

  /// Requires that the backend has a kernel for `spec.op`; see lowering.h.
  virtual std::unique_ptr<Kernel> create_kernel(const KernelSpec& spec) = 0;

  /// Copies `element_count` values of each tensor to the device. The result is valid until the next
  /// call. A GPU reuses one buffer of `max_element_count` values; a CPU returns `host_batch`.
  virtual Batch upload_batch(Batch host_batch, int64_t element_count,
                             int64_t max_element_count) = 0;

  virtual void fill_zero(void* data, Bytes size_bytes) = 0;
  virtual void run_batch_norm(BatchNormStep step, const BatchNormArgs& args) = 0;
  virtual void compute_loss(const LossArgs& args) = 0;

  /// Runs `function`, which must make identical calls for equal values of `cache_key`. A GPU
  /// captures those calls in a CUDA graph once, and launches the graph afterwards.
  virtual void run_captured(int /*cache_key*/, const std::function<void()>& function) {
    function();
  }
};

std::unique_ptr<Backend> create_cpu_backend(int thread_count);

}  // namespace denoise::kernels
