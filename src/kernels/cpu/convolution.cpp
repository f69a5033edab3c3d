#include "kernels/cpu/convolution.h"

#include "kernels/cpu/row_io.h"

namespace denoise::kernels::cpu {

Convolution::Convolution(const KernelSpec& spec, int thread_count)
    : CpuKernel(spec, thread_count),
      conv_(spec.get_conv()),
      tap_count_(conv_.kernel_size * conv_.kernel_size),
      bias_sums_(2 * static_cast<size_t>(output_channel_count_)) {}

void Convolution::load_weights(const float* weight, const float* bias, KernelMemory memory) {
  bias_ = bias;
  std::ranges::fill(bias_sums_, 0.0);
  pack_weights(weight, memory);
}

void Convolution::store_gradients(float* weight_gradient, float* bias_gradient,
                                  KernelMemory memory) {
  unpack_weight_gradient(weight_gradient, memory);
  if (bias_gradient != nullptr) {
    std::copy_n(bias_sums_.begin(), output_channel_count_, bias_gradient);
  }
}

void Convolution::compute_gradients(const BackwardArgs& args) {
  const bool has_batch_norm = args.grad_output.views.front().grad_output.gradient_factor != nullptr;
  if (args.needs_weight_gradient && bias_ != nullptr && !has_batch_norm) {
    accumulate_bias_gradient(args);
  }
  if (args.needs_weight_gradient || args.needs_grad_input()) run_backward_pass(args);
}

void Convolution::accumulate_bias_gradient(const BackwardArgs& args) {
  const GradOutputView& view = args.grad_output.views.front();
  const auto accumulate_run = [&](const Worker& worker, Run run) {
    const auto* dy = static_cast<const float*>(view.grad_output.gradient);
    accumulate_rows(dy + view.layout.get_offset(run.slice_index, run.y, run.x), run.length,
                    output_channel_count_, worker.partial_sums.values);
  };
  parallel_for_runs({args.geometry.slice_count, args.geometry.output},
                    get_l1_block_size(output_channel_count_), args.memory, accumulate_run);
  reduce_sums({0, output_channel_count_}, bias_sums_.data(), args.memory);
  reset_sums();
}

}  // namespace denoise::kernels::cpu
