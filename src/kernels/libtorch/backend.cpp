#include "kernels/libtorch/backend.h"

#include <utility>

#include "kernels/libtorch/kernel.h"
#include "kernels/lowering.h"

namespace denoise::kernels::libtorch {
namespace {

class LibtorchBackend final : public Backend {
 public:
  LibtorchBackend(std::unique_ptr<Backend> native_backend, at::Device device)
      : native_backend_(std::move(native_backend)), device_(device) {}

  std::unique_ptr<Kernel> create_kernel(const KernelSpec& spec) override {
    if (!spec.has_transposed_weight) return create_op_kernel(spec);
    has_libtorch_kernel_ = true;
    return wrap_transposed_weight(spec, device_, create_op_kernel(spec));
  }

  // LibTorch's operations allocate and use another stream, so they cannot be captured.
  void run_captured(int cache_key, const std::function<void()>& function) override {
    if (has_libtorch_kernel_) {
      function();
    } else {
      native_backend_->run_captured(cache_key, function);
    }
  }

  std::shared_ptr<std::byte> allocate(Bytes size_bytes) override {
    return native_backend_->allocate(size_bytes);
  }

  Batch upload_batch(Batch host_batch, int64_t element_count, int64_t max_element_count) override {
    return native_backend_->upload_batch(host_batch, element_count, max_element_count);
  }

  void fill_zero(void* data, Bytes size_bytes) override {
    native_backend_->fill_zero(data, size_bytes);
  }

  void run_batch_norm(BatchNormStep step, const BatchNormArgs& args) override {
    native_backend_->run_batch_norm(step, args);
  }

  void compute_loss(const LossArgs& args) override { native_backend_->compute_loss(args); }

 private:
  std::unique_ptr<Kernel> create_op_kernel(const KernelSpec& spec) {
    if (!spec.use_libtorch && has_native_kernel(spec.op, device_.is_cuda())) {
      return native_backend_->create_kernel(spec);
    }
    has_libtorch_kernel_ = true;
    if (spec.is_convolution()) return create_convolution_kernel(spec, device_);
    const auto* upsample = std::get_if<graph::ops::Upsample>(&spec.op);
    if (upsample != nullptr && upsample->is_aligned_bilinear()) {
      return create_upsample_kernel(spec, device_);
    }
    return create_generic_kernel(spec, device_);
  }

  std::unique_ptr<Backend> native_backend_;
  at::Device device_;
  bool has_libtorch_kernel_ = false;
};

}  // namespace

std::unique_ptr<Backend> wrap_backend(std::unique_ptr<Backend> native_backend, c10::Device device) {
  return std::make_unique<LibtorchBackend>(std::move(native_backend), device);
}

}  // namespace denoise::kernels::libtorch
