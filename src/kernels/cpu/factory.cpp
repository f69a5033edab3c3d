#include "kernels/cpu/factory.h"

#include "core/error.h"
#include "kernels/cpu/implementations.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/lowering.h"

namespace denoise::kernels::cpu {
namespace {

std::unique_ptr<CpuKernel> create_convolution(const KernelSpec& spec, int thread_count) {
  if (is_single_channel_convolution(spec)) {
    return create_single_channel_convolution(spec, thread_count);
  }
  return supports_winograd(spec) ? create_winograd_convolution(spec, thread_count)
                                 : create_direct_convolution(spec, thread_count);
}

std::unique_ptr<CpuKernel> create_cpu_kernel(const KernelSpec& spec, int thread_count) {
  get_instruction_set();  // applies DENOISE_ISA, because buffer layouts depend on the vector width
  switch (select_kernel_kind(spec.op)) {
    case KernelKind::kConvolution:
      return create_convolution(spec, thread_count);
    case KernelKind::kTransposedConvolution:
      return create_transposed_convolution(spec, thread_count);
    case KernelKind::kMaxPool:
      return create_max_pool_kernel(spec, thread_count);
    case KernelKind::kPad:
      return create_pad_kernel(spec, thread_count);
    case KernelKind::kGroupNorm:
      return create_group_norm_kernel(spec, thread_count);
    case KernelKind::kUpsample:
      return create_upsample_kernel(spec, thread_count);
    case KernelKind::kSum:
      return create_merge_kernel(spec, MergeMode::kSum, thread_count);
    case KernelKind::kConcat:
      return create_merge_kernel(spec, MergeMode::kConcat, thread_count);
    case KernelKind::kLibtorch:
    case KernelKind::kNone:
      break;
  }
  throw Error("spec.op is `{}`, expected an operation with a native CPU kernel",
              graph::get_type_name(spec.op));
}

}  // namespace

std::unique_ptr<Kernel> create_kernel(const KernelSpec& spec, int thread_count) {
  return create_cpu_kernel(spec, thread_count);
}

// All kernels process fixed-size blocks, so the footprint is independent of the geometry.
Footprint compute_footprint(const KernelSpec& spec, const Geometry& /*max_geometry*/,
                            int thread_count) {
  return create_cpu_kernel(spec, thread_count)->get_footprint();
}

}  // namespace denoise::kernels::cpu
