#include "kernels/cuda/backend.h"

#include <cstring>
#include <map>
#include <optional>

#include "kernels/cuda/factory.h"
#include "kernels/cuda/footprint.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/runtime.h"

namespace denoise::kernels::cuda {
namespace {

/// Overlaps a batch's upload with the previous step. The batch is copied through pinned memory to a
/// staging buffer, and then, on the compute stream, to the fixed address that CUDA graphs capture.
class BatchUploader {
 public:
  explicit BatchUploader(int64_t max_element_count)
      : targets_offset_(round_up(max_element_count * Bytes{sizeof(float)}, kAlignment)),
        pinned_buffer_(allocate_pinned_memory(2 * targets_offset_)),
        staging_buffer_(allocate_device_memory(2 * targets_offset_)),
        batch_buffer_(allocate_device_memory(2 * targets_offset_)) {}

  Batch upload_batch(Batch host_batch, int64_t element_count, cudaStream_t compute_stream) {
    const size_t tensor_bytes = element_count * sizeof(float);
    const size_t copy_bytes = targets_offset_ + tensor_bytes;
    // This wait also limits the host to two steps ahead of the device.
    check_cuda(cudaEventSynchronize(staged_event_.get()));
    auto* pinned_data = static_cast<std::byte*>(pinned_buffer_.get());
    std::memcpy(pinned_data, host_batch.inputs, tensor_bytes);
    std::memcpy(pinned_data + targets_offset_, host_batch.targets, tensor_bytes);

    check_cuda(cudaStreamWaitEvent(copy_stream_.get(), consumed_event_.get()));
    check_cuda(cudaMemcpyAsync(staging_buffer_.get(), pinned_data, copy_bytes, cudaMemcpyDefault,
                               copy_stream_.get()));
    check_cuda(cudaEventRecord(staged_event_.get(), copy_stream_.get()));

    check_cuda(cudaStreamWaitEvent(compute_stream, staged_event_.get()));
    check_cuda(cudaMemcpyAsync(batch_buffer_.get(), staging_buffer_.get(), copy_bytes,
                               cudaMemcpyDefault, compute_stream));
    check_cuda(cudaEventRecord(consumed_event_.get(), compute_stream));
    const auto* batch_data = static_cast<const std::byte*>(batch_buffer_.get());
    return {reinterpret_cast<const float*>(batch_data),
            reinterpret_cast<const float*>(batch_data + targets_offset_)};
  }

 private:
  Bytes targets_offset_;  // each buffer contains the inputs, followed by the targets
  PinnedMemory pinned_buffer_;
  DeviceMemory staging_buffer_;
  DeviceMemory batch_buffer_;
  Stream copy_stream_ = create_stream(cudaStreamNonBlocking);
  Event staged_event_ = create_event(cudaEventDisableTiming);
  Event consumed_event_ = create_event(cudaEventDisableTiming);
};

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(bool is_deterministic) : cudnn_(stream_.get(), is_deterministic) {}

  std::shared_ptr<std::byte> allocate(Bytes size_bytes) override {
    const std::shared_ptr<void> buffer = allocate_device_memory(size_bytes);
    return std::static_pointer_cast<std::byte>(buffer);
  }

  std::unique_ptr<Kernel> create_kernel(const KernelSpec& spec) override {
    return cuda::create_kernel(spec, stream_.get(), cudnn_);
  }

  Batch upload_batch(Batch host_batch, int64_t element_count, int64_t max_element_count) override {
    if (!uploader_) uploader_.emplace(max_element_count);
    return uploader_->upload_batch(host_batch, element_count, stream_.get());
  }

  void fill_zero(void* data, Bytes size_bytes) override {
    check_cuda(cudaMemsetAsync(data, 0, size_bytes, stream_.get()));
  }

  void run_batch_norm(BatchNormStep step, const BatchNormArgs& args) override {
    launch_batch_norm(stream_.get(), step, args);
  }

  void compute_loss(const LossArgs& args) override {
    launch_loss(stream_.get(), args, static_cast<double*>(loss_partial_sums_.get()));
  }

  void run_captured(int cache_key, const std::function<void()>& function) override {
    // The first call runs without capture, because cuDNN autotuning synchronizes the stream.
    if (!graphs_.contains(cache_key)) {
      function();
      graphs_[cache_key] = nullptr;
      return;
    }
    ExecutableGraph& executable_graph = graphs_[cache_key];
    if (!executable_graph) executable_graph = capture_graph(function);
    check_cuda(cudaGraphLaunch(executable_graph.get(), stream_.get()));
  }

 private:
  using ExecutableGraph = UniqueHandle<cudaGraphExec_t, cudaGraphExecDestroy>;

  ExecutableGraph capture_graph(const std::function<void()>& function) {
    cudaGraph_t cuda_graph = nullptr;
    check_cuda(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal));
    try {
      function();
    } catch (...) {
      if (cudaStreamEndCapture(stream_.get(), &cuda_graph) == cudaSuccess) {
        cudaGraphDestroy(cuda_graph);
      }
      throw;
    }
    check_cuda(cudaStreamEndCapture(stream_.get(), &cuda_graph));
    const UniqueHandle<cudaGraph_t, cudaGraphDestroy> graph_guard(cuda_graph);
    cudaGraphExec_t executable_graph = nullptr;
    check_cuda(cudaGraphInstantiate(&executable_graph, cuda_graph));
    return ExecutableGraph(executable_graph);
  }

  // A blocking stream, which synchronizes implicitly with the default stream that LibTorch uses.
  Stream stream_ = create_stream(cudaStreamDefault);
  CudnnContext cudnn_;
  DeviceMemory loss_partial_sums_ =
      allocate_device_memory(kMaxReductionBlockCount * sizeof(double));
  std::optional<BatchUploader> uploader_;
  std::map<int, ExecutableGraph> graphs_;
};

}  // namespace

std::unique_ptr<Backend> create_backend(int device_index, bool is_deterministic) {
  check_cuda(cudaSetDevice(device_index));
  return std::make_unique<CudaBackend>(is_deterministic);
}

}  // namespace denoise::kernels::cuda
