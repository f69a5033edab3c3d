#include "kernels/cpu/cpu_kernel.h"

#include <utility>

#include "kernels/cpu/row_io.h"

namespace denoise::kernels::cpu {

void Worker::flush_partial_sums(Range channels) const {
  for (const int64_t offset : {channels.begin, padded_channel_count + channels.begin}) {
    float* sums = partial_sums.values + offset;
    for (int64_t i = 0; i < channels.size(); ++i) total_sums[offset + i] += sums[i];
    std::fill_n(sums, channels.size(), 0.0F);
  }
}

void Worker::clear_sums() const {
  std::fill_n(total_sums, 2 * padded_channel_count, 0.0);
  std::fill_n(partial_sums.values, 2 * padded_channel_count, 0.0F);
}

CpuKernel::CpuKernel(KernelSpec spec, int thread_count)
    : spec_(std::move(spec)),
      thread_count_(thread_count),
      lane_count_(get_lane_count()),
      input_channel_count_(spec_.get_input_channel_count()),
      output_channel_count_(spec_.output.channel_count),
      padded_channel_count_(round_up(std::max(input_channel_count_, output_channel_count_), 32)),
      queues_(thread_count),
      input_views_(spec_.inputs.size()),
      grad_input_views_(spec_.inputs.size()) {}

Footprint CpuKernel::get_footprint() const {
  constexpr Bytes kFloatBytes = sizeof(float);
  return {state_layout_.size() * kFloatBytes,
          (thread_count_ * get_worker_float_count() + shared_scratch_float_count_) * kFloatBytes};
}

void CpuKernel::forward(const Geometry& geometry, std::span<const KernelInput> inputs, void* y,
                        double* sums, KernelMemory memory) {
  const OutputView output_view{{geometry.output, geometry.output, {}, 0, output_channel_count_},
                               static_cast<float*>(y),
                               bias_,
                               sums != nullptr};
  const OutputTensor output{{&output_view, 1}, {0, output_channel_count_}};
  reset_sums();
  compute_output(ForwardArgs{geometry, bind_inputs(geometry, inputs), output, memory});
  reduce_sums(output.channels, sums, memory);
}

void CpuKernel::backward(const Geometry& geometry, std::span<const KernelInput> inputs,
                         const GradOutput& grad_output, std::span<const GradInput> grad_inputs,
                         bool compute_weight_gradient, KernelMemory memory) {
  const InputTensors input_tensors = bind_inputs(geometry, inputs);
  const GradOutputView grad_output_view{
      {geometry.output, geometry.output, {}, 0, output_channel_count_}, grad_output};
  size_t requested_view_count = 0;
  for (size_t i = 0; i < grad_inputs.size(); ++i) {
    if (grad_inputs[i].gradient == nullptr) continue;
    grad_input_views_[requested_view_count++] = {input_views_[i].layout, inputs[i], grad_inputs[i]};
  }
  const std::span<const GradInputView> requested_views(grad_input_views_.data(),
                                                       requested_view_count);
  reset_sums();
  compute_gradients(BackwardArgs{geometry,
                                 input_tensors,
                                 {{&grad_output_view, 1}, {0, output_channel_count_}},
                                 {requested_views, {0, input_channel_count_}},
                                 compute_weight_gradient,
                                 memory});
  for (const GradInputView& view : requested_views) {
    reduce_sums(view.layout.concat_channels, view.grad_input.sums, memory);
  }
}

void CpuKernel::reserve_scratch(int64_t float_count) {
  scratch_float_count_ = std::max(scratch_float_count_, round_up(float_count, kFloatsPerCacheLine));
}

void CpuKernel::reserve_shared_scratch(int64_t float_count) {
  shared_scratch_float_count_ = std::max(shared_scratch_float_count_, float_count);
}

float* CpuKernel::get_shared_scratch(KernelMemory memory) const {
  return reinterpret_cast<float*>(memory.workspace.data()) +
         thread_count_ * get_worker_float_count();
}

// Layout of a worker's region: total sums [kMaxChunkCount, 2, padded_channel_count_] as doubles,
// partial sums [2, padded_channel_count_] as floats, then scratch.
int64_t CpuKernel::get_worker_float_count() const {
  return (4 * kMaxChunkCount + 2) * padded_channel_count_ + scratch_float_count_;
}

double* CpuKernel::get_total_sums(int worker_index, int chunk_index, KernelMemory memory) const {
  float* region =
      reinterpret_cast<float*>(memory.workspace.data()) + worker_index * get_worker_float_count();
  return reinterpret_cast<double*>(region) + 2 * padded_channel_count_ * chunk_index;
}

Worker CpuKernel::get_worker(int worker_index, KernelMemory memory) const {
  auto* partial_sums =
      reinterpret_cast<float*>(get_total_sums(worker_index, kMaxChunkCount, memory));
  return {worker_index,
          padded_channel_count_,
          get_total_sums(worker_index, 0, memory),
          {partial_sums, partial_sums + padded_channel_count_},
          partial_sums + 2 * padded_channel_count_};
}

InputTensors CpuKernel::bind_inputs(const Geometry& geometry, std::span<const KernelInput> inputs) {
  int first_channel_index = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int channel_count = spec_.inputs[i].channel_count;
    const TensorLayout layout(geometry.input, inputs[i].stored_extent, inputs[i].crop_offset,
                              first_channel_index, channel_count);
    input_views_[i] = {layout, inputs[i]};
    first_channel_index += channel_count;
  }
  return {input_views_, {0, input_channel_count_}};
}

void CpuKernel::reduce_sums(Range channels, double* sums, KernelMemory memory) const {
  if (sums == nullptr) return;
  for (int i = 0; i < thread_count_ * active_chunk_count_; ++i) {
    const double* chunk_sums =
        get_total_sums(i % thread_count_, i / thread_count_, memory) + channels.begin;
    for (int64_t c = 0; c < channels.size(); ++c) {
      sums[c] += chunk_sums[c];
      sums[channels.size() + c] += chunk_sums[padded_channel_count_ + c];
    }
  }
}

}  // namespace denoise::kernels::cpu
