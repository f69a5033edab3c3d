#include "kernels/libtorch/standalone_backend.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include <type_traits>
#include <utility>
#include <vector>

#include "core/error.h"
#include "kernels/libtorch/backend.h"

namespace denoise::kernels::libtorch {
namespace {

/// The calls other than the kernels, which wrap_backend() adds.
class StandaloneBackend final : public Backend {
 public:
  explicit StandaloneBackend(at::Device device)
      : byte_options_(at::device(device).dtype(at::kByte)) {}

  std::shared_ptr<std::byte> allocate(Bytes size_bytes) override {
    try {
      const auto storage =
          std::make_shared<at::Tensor>(at::empty({size_bytes + kAlignment}, byte_options_));
      auto* data = static_cast<std::byte*>(storage->data_ptr());
      const auto address = reinterpret_cast<intptr_t>(data);
      return {storage, data + (round_up(address, kAlignment) - address)};
    } catch (const c10::OutOfMemoryError&) {
      throw MemoryError("cannot allocate {}", format_bytes(size_bytes));
    }
  }

  void fill_zero(void* data, Bytes size_bytes) override { view_bytes(data, size_bytes).zero_(); }

  /// Runs on host copies of the per-channel arrays.
  void run_batch_norm(BatchNormStep step, const BatchNormArgs& device_args) override {
    BatchNormArgs args = device_args;
    std::vector<std::pair<at::Tensor, at::Tensor>> mutable_arrays;  // on the device and the host
    std::vector<at::Tensor> constant_arrays;
    const auto copy_to_host = [&]<typename Value>(Value*& data, int64_t element_count) {
      if (data == nullptr) return;
      const at::Tensor device_array = view_bytes(data, element_count * Bytes{sizeof(Value)});
      const at::Tensor host_array = device_array.to(at::kCPU, at::kByte, false, /*copy=*/true);
      data = static_cast<Value*>(host_array.data_ptr());
      if constexpr (std::is_const_v<Value>) {
        constant_arrays.push_back(host_array);
      } else {
        mutable_arrays.emplace_back(device_array, host_array);
      }
    };
    for (const float** data : {&args.conv_bias, &args.weight, &args.bias}) {
      copy_to_host(*data, args.channel_count);
    }
    for (float** data : {&args.conv_bias_gradient, &args.weight_gradient, &args.bias_gradient,
                         &args.running_mean, &args.running_var, &args.scale, &args.shift,
                         &args.gradient_factor, &args.y_factor, &args.offset}) {
      copy_to_host(*data, args.channel_count);
    }
    for (double** data : {&args.sums, &args.gradient_sums}) {
      copy_to_host(*data, 2 * args.channel_count);
    }
    copy_to_host(args.tracked_batch_count, 1);
    for (int channel = 0; channel < args.channel_count; ++channel) {
      run_batch_norm_channel(step, args, channel);
    }
    for (const auto& [device_array, host_array] : mutable_arrays) device_array.copy_(host_array);
  }

  std::unique_ptr<Kernel> create_kernel(const KernelSpec& /*spec*/) override {
    throw_unsupported("a native kernel");
  }

  Batch upload_batch(Batch /*host_batch*/, int64_t /*element_count*/,
                     int64_t /*max_element_count*/) override {
    throw_unsupported("Engine::train_step");
  }

  void compute_loss(const LossArgs& /*args*/) override { throw_unsupported("Engine::train_step"); }

 private:
  [[noreturn]] void throw_unsupported(const char* feature) const {
    throw Error("{} requires a build with kernels for {}", feature, byte_options_.device().str());
  }

  [[nodiscard]] at::Tensor view_bytes(const void* data, Bytes size_bytes) const {
    return at::from_blob(const_cast<void*>(data), {size_bytes}, byte_options_);
  }

  at::TensorOptions byte_options_;
};

}  // namespace

std::unique_ptr<Backend> create_standalone_backend(c10::Device device) {
  return wrap_backend(std::make_unique<StandaloneBackend>(device), device);
}

}  // namespace denoise::kernels::libtorch
