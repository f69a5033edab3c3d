#include <array>
#include <atomic>
#include <memory>
#include <mutex>

#include "kernels/cuda/common.cuh"
#include "kernels/cuda/fbp.h"

namespace denoise::kernels::cuda {
namespace {

// A block back-projects a square tile, whose pixels read a narrow range of bins.
constexpr int kTileSize = 16;

/// Each block filters one sinogram row. An output row has bin_count + 2 values: a zero at each end
/// covers pixels that project beyond the outermost bin centers.
__global__ void filter_rows(const float* sinogram, const float* taps, int bin_count,
                            float* filtered) {
  extern __shared__ float shared_memory[];
  float* shared_row = shared_memory;
  float* shared_taps = shared_memory + bin_count;
  for (int bin = threadIdx.x; bin < bin_count; bin += blockDim.x) {
    shared_row[bin] = sinogram[blockIdx.x * bin_count + bin];
    shared_taps[bin] = taps[bin];
  }
  __syncthreads();
  for (int bin = threadIdx.x - 1; bin <= bin_count; bin += blockDim.x) {
    float sum = 0;
    for (int input_bin = 0; input_bin < bin_count && bin >= 0 && bin < bin_count; ++input_bin) {
      sum = fmaf(shared_row[input_bin], shared_taps[abs(bin - input_bin)], sum);
    }
    filtered[blockIdx.x * (bin_count + 2) + bin + 1] = sum;
  }
}

__global__ void back_project(const float* filtered, const float2* directions, int angle_count,
                             int bin_count, int image_size, float* image) {
  const int i = blockIdx.y * kTileSize + threadIdx.y;
  const int j = blockIdx.x * kTileSize + threadIdx.x;
  if (i >= image_size || j >= image_size) return;
  const float x = i - 0.5F * (image_size - 1);
  const float y = j - 0.5F * (image_size - 1);
  const float* row_center = filtered + (bin_count + 1) / 2;
  float sum = 0;
#pragma unroll 8
  for (int angle_index = 0; angle_index < angle_count; ++angle_index, row_center += bin_count + 2) {
    const float position = fmaf(x, directions[angle_index].x, y * directions[angle_index].y);
    const float lower_bin = floorf(position);
    const float* samples = row_center + static_cast<int>(lower_bin);
    sum += fmaf(position - lower_bin, samples[1] - samples[0], samples[0]);
  }
  image[i * image_size + j] = sum;
}

DeviceMemory copy_to_device(const std::vector<float>& values) {
  const size_t size_bytes = values.size() * sizeof(float);
  DeviceMemory buffer = allocate_device_memory(size_bytes);
  check_cuda(cudaMemcpy(buffer.get(), values.data(), size_bytes, cudaMemcpyDefault));
  check_cuda(cudaDeviceSynchronize());  // non-blocking streams do not wait for the default stream
  return buffer;
}

class Reconstructor {
 public:
  Reconstructor(int device_index, const FbpSpec& spec)
      : device_index_(device_index),
        image_size_(spec.image_size),
        angle_count_(static_cast<int>(spec.directions.size() / 2)),
        bin_count_(static_cast<int>(spec.filter_taps.size())),
        taps_(copy_to_device(spec.filter_taps)),
        directions_(copy_to_device(spec.directions)) {
    const int element_count = angle_count_ * (2 * bin_count_ + 2) + image_size_ * image_size_;
    for (StreamSlot& slot : slots_)
      slot.buffer = allocate_device_memory(sizeof(float) * element_count);
  }

  void reconstruct_image(std::span<const float> sinogram, std::span<float> image) {
    StreamSlot& slot = slots_[call_count_++ % slots_.size()];
    const std::scoped_lock lock(slot.mutex);
    check_cuda(cudaSetDevice(device_index_));
    cudaStream_t stream = slot.stream.get();
    auto* device_sinogram = static_cast<float*>(slot.buffer.get());
    float* filtered = device_sinogram + angle_count_ * bin_count_;
    float* device_image = filtered + angle_count_ * (bin_count_ + 2);
    const auto grid_size = static_cast<unsigned>(ceil_div(image_size_, kTileSize));

    check_cuda(cudaMemcpyAsync(device_sinogram, sinogram.data(), sinogram.size_bytes(),
                               cudaMemcpyDefault, stream));
    filter_rows<<<angle_count_, round_up(bin_count_ + 2, kWarpSize), 2 * bin_count_ * sizeof(float),
                  stream>>>(device_sinogram, static_cast<float*>(taps_.get()), bin_count_,
                            filtered);
    back_project<<<dim3(grid_size, grid_size), dim3(kTileSize, kTileSize), 0, stream>>>(
        filtered, static_cast<float2*>(directions_.get()), angle_count_, bin_count_, image_size_,
        device_image);
    check_cuda(cudaGetLastError());
    check_cuda(
        cudaMemcpyAsync(image.data(), device_image, image.size_bytes(), cudaMemcpyDefault, stream));
    check_cuda(cudaStreamSynchronize(stream));
  }

 private:
  /// A reconstruction is queued behind the running training kernel. Several slots overlap that
  /// latency.
  struct StreamSlot {
    std::mutex mutex;
    Stream stream = create_stream(cudaStreamNonBlocking, /*is_high_priority=*/true);
    DeviceMemory buffer;  // the sinogram, the filtered sinogram and the image
  };

  int device_index_;
  int image_size_;
  int angle_count_;
  int bin_count_;
  DeviceMemory taps_;
  DeviceMemory directions_;
  std::array<StreamSlot, 3> slots_;
  std::atomic<size_t> call_count_ = 0;
};

}  // namespace

FbpFunction create_fbp(int device_index, const FbpSpec& spec) {
  check_cuda(cudaSetDevice(device_index));
  const auto reconstructor = std::make_shared<Reconstructor>(device_index, spec);
  return [reconstructor](auto sinogram, auto image) {
    reconstructor->reconstruct_image(sinogram, image);
  };
}

}  // namespace denoise::kernels::cuda
