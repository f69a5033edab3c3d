#include "kernels/cuda/footprint.h"

#include <algorithm>

#include "core/error.h"
#include "kernels/cuda/lowering.h"

namespace denoise::kernels::cuda {
namespace {

constexpr Bytes kFloatBytes = sizeof(float);
constexpr Bytes kBaseCudnnWorkspaceBytes = 64 * kMiB;

/// Assigns consecutive aligned offsets.
class BumpAllocator {
 public:
  Bytes allocate(Bytes size_bytes) {
    const Bytes offset = allocated_bytes_;
    allocated_bytes_ += round_up(size_bytes, kAlignment);
    return offset;
  }

  [[nodiscard]] Bytes get_allocated_bytes() const { return allocated_bytes_; }

 private:
  Bytes allocated_bytes_ = 0;
};

int count_taps(const KernelSpec& spec) {
  const int kernel_size = spec.get_conv().kernel_size;
  return kernel_size * kernel_size;
}

int64_t count_input_channel_groups(const KernelSpec& spec) {
  int64_t group_count = 0;
  for (const TensorSpec& input : spec.inputs) {
    group_count += ceil_div(input.channel_count, kWarpSize);
  }
  return group_count;
}

bool has_hopper_kernel(const KernelSpec& spec) {
  const auto is_supported = [](TensorSpec tensor) {
    return tensor.dtype == DType::kBFloat16 &&
           tensor.channel_count % hopper::kChannelBlockSize == 0;
  };
  const graph::ops::Conv conv = spec.get_conv();
  return spec.is_hopper && (conv.kernel_size == 3 || conv.kernel_size == 5) && conv.stride == 1 &&
         is_supported(spec.output) && std::ranges::all_of(spec.inputs, is_supported) &&
         std::max(spec.output.channel_count, spec.get_input_channel_count()) <=
             hopper::kMaxChannelBlockCount * hopper::kChannelBlockSize;
}

Algorithm select_convolution_algorithm(const KernelSpec& spec) {
  if (has_hopper_kernel(spec)) return Algorithm::kHopper;
  const graph::ops::Conv conv = spec.get_conv();
  const bool has_direct_kernel =
      (conv.kernel_size == 1 || conv.kernel_size == 3 || conv.kernel_size == 5) &&
      conv.stride == 1 && conv.dilation == 1;
  if (!has_direct_kernel) return Algorithm::kCudnn;
  if (spec.output.channel_count == 1) return Algorithm::kSingleOutputChannel;
  return spec.get_input_channel_count() == 1 ? Algorithm::kSingleInputChannel : Algorithm::kCudnn;
}

/// cuDNN's fast engines require channels-first tensors in fp32, and a multiple of 8 channels in
/// 16-bit types. cuDNN makes such copies in its workspace, or else falls back to naive kernels.
Bytes compute_cudnn_workspace_bytes(const KernelSpec& spec, int64_t input_pixel_count,
                                    int64_t output_pixel_count) {
  const Bytes element_bytes = get_element_bytes(get_compute_dtype(spec));
  const int input_channel_count = spec.get_input_channel_count();
  const bool needs_copies = element_bytes == kFloatBytes || input_channel_count % 8 != 0 ||
                            spec.output.channel_count % 8 != 0;
  const Bytes copy_bytes =
      element_bytes * (input_pixel_count * round_up(input_channel_count, 8) +
                       output_pixel_count * round_up(spec.output.channel_count, 8));
  return kBaseCudnnWorkspaceBytes + (needs_copies ? copy_bytes : 0);
}

}  // namespace

Algorithm select_algorithm(const KernelSpec& spec) {
  switch (select_kernel_kind(spec.op)) {
    case KernelKind::kConvolution:
      return select_convolution_algorithm(spec);
    case KernelKind::kUpsample:
      return Algorithm::kUpsample;
    case KernelKind::kSum:
    case KernelKind::kConcat:
      return Algorithm::kElementwise;
    default:
      break;
  }
  throw Error("cuda::select_algorithm: operation `{}` has no CUDA kernel",
              graph::get_type_name(spec.op));
}

DType get_compute_dtype(const KernelSpec& spec) {
  const bool has_fp32_input =
      std::ranges::count(spec.inputs, DType::kFloat32, &TensorSpec::dtype) > 0;
  return spec.is_convolution() && has_fp32_input ? DType::kFloat32 : spec.output.dtype;
}

InputBufferLayout compute_input_buffer_layout(const KernelSpec& spec, const Geometry& geometry) {
  const graph::ops::Conv conv = spec.get_conv();
  const bool is_full_image =
      geometry.input == geometry.full_input && geometry.output == geometry.full_output;
  if (select_algorithm(spec) != Algorithm::kCudnn ||
      (is_full_image && conv.padding < conv.get_span())) {
    return {geometry.input, {}, conv.padding};
  }
  const auto compute_padded_length = [&](int input_length, int output_length) {
    return is_full_image ? input_length + 2 * conv.padding
                         : (output_length - 1) * conv.stride + conv.get_span();
  };
  return {{compute_padded_length(geometry.input.height, geometry.output.height),
           compute_padded_length(geometry.input.width, geometry.output.width)},
          geometry.get_padding(conv),
          0};
}

WorkspaceLayout compute_workspace_layout(const KernelSpec& spec, const Geometry& geometry) {
  const Algorithm algorithm = select_algorithm(spec);
  const int64_t input_pixel_count =
      geometry.slice_count * compute_input_buffer_layout(spec, geometry).extent.get_pixel_count();
  const int64_t output_pixel_count = geometry.slice_count * geometry.output.get_pixel_count();
  const Bytes element_bytes = get_element_bytes(get_compute_dtype(spec));
  const Bytes input_bytes = input_pixel_count * spec.get_input_channel_count() * element_bytes;
  const Bytes output_bytes = output_pixel_count * spec.output.channel_count * element_bytes;
  const int max_channel_count = std::max(spec.get_input_channel_count(), spec.output.channel_count);
  const bool is_single_channel =
      algorithm == Algorithm::kSingleInputChannel || algorithm == Algorithm::kSingleOutputChannel;
  const int sum_count = is_single_channel ? count_taps(spec) + 2 : 2;  // per channel

  BumpAllocator allocator;
  WorkspaceLayout layout;
  layout.partials_offset =
      allocator.allocate(kFloatBytes * kMaxReductionBlockCount * max_channel_count * sum_count);
  if (algorithm == Algorithm::kElementwise || algorithm == Algorithm::kHopper) {
    layout.dy_offset = allocator.allocate(spec.is_training ? output_bytes : 0);
  } else if (algorithm == Algorithm::kSingleOutputChannel) {
    layout.z_offset = allocator.allocate(output_bytes * count_input_channel_groups(spec));
    layout.dy_offset = allocator.allocate(output_bytes);
  } else if (algorithm == Algorithm::kSingleInputChannel) {
    const bool has_grad_input = spec.is_training && spec.needs_grad_input;
    const int64_t image_count = has_grad_input ? ceil_div(spec.output.channel_count, kWarpSize) : 1;
    layout.z_offset = allocator.allocate(input_bytes * image_count);
    layout.dz_offset = allocator.allocate(has_grad_input ? input_bytes : 0);
    layout.dy_offset = allocator.allocate(has_grad_input ? output_bytes : 0);
  } else {
    const bool needs_conversion = get_compute_dtype(spec) != spec.output.dtype;
    layout.z_offset = allocator.allocate(input_bytes);
    layout.dz_offset = allocator.allocate(spec.is_training ? input_bytes : 0);
    layout.dy_offset = allocator.allocate(spec.is_training || needs_conversion ? output_bytes : 0);
  }
  if (algorithm == Algorithm::kCudnn) {
    layout.scratch_offset = allocator.allocate(
        compute_cudnn_workspace_bytes(spec, input_pixel_count, output_pixel_count));
  } else if (algorithm == Algorithm::kHopper && spec.is_training) {
    layout.scratch_offset = allocator.allocate(hopper::kWeightPartialBytes);
  }
  layout.size_bytes = allocator.get_allocated_bytes();
  return layout;
}

StateLayout compute_state_layout(const KernelSpec& spec) {
  if (!spec.is_convolution()) return {};
  const Algorithm algorithm = select_algorithm(spec);
  const int64_t weight_count =
      int64_t{spec.output.channel_count} * spec.get_input_channel_count() * count_taps(spec);
  const Bytes element_bytes = get_element_bytes(get_compute_dtype(spec));

  BumpAllocator allocator;
  StateLayout layout;
  layout.accumulator_offset =
      allocator.allocate((weight_count + spec.output.channel_count) * kFloatBytes);
  if (algorithm == Algorithm::kCudnn) {
    layout.packed_weight_offset = allocator.allocate(weight_count * element_bytes);
    layout.packed_gradient_offset = allocator.allocate(weight_count * element_bytes);
  } else if (algorithm == Algorithm::kHopper) {
    constexpr int kBlockPairSize = 2 * hopper::kChannelBlockSize;
    const Bytes packed_bytes = round_up(spec.output.channel_count, kBlockPairSize) *
                               round_up(spec.get_input_channel_count(), kBlockPairSize) *
                               count_taps(spec) * element_bytes;
    layout.packed_weight_offset = allocator.allocate(packed_bytes);
    layout.backward_weight_offset = allocator.allocate(packed_bytes);
  }
  layout.size_bytes = allocator.get_allocated_bytes();
  return layout;
}

Footprint compute_footprint(const KernelSpec& spec, const Geometry& max_geometry) {
  return {compute_state_layout(spec).size_bytes,
          compute_workspace_layout(spec, max_geometry).size_bytes};
}

}  // namespace denoise::kernels::cuda
