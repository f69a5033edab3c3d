#include "planner/scratch_requirements.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/factory.h"
#include "kernels/cuda/footprint.h"

namespace denoise::planner {
namespace {

constexpr Bytes kFloatBytes = sizeof(float);

/// Estimates the temporaries and layout conversions of one LibTorch call as fp32 copies of its
/// inputs, its output and its weight.
Bytes estimate_libtorch_bytes(const kernels::KernelSpec& spec, const kernels::Geometry& geometry) {
  constexpr int kImageCopyCount = 6;
  constexpr int kWeightCopyCount = 3;
  const graph::Equivariance equivariance = graph::get_equivariance(spec.op);
  const auto count_pixels = [](Extent extent, Extent full_extent, int64_t margin) {
    return std::min<int64_t>(extent.height + 2 * margin, full_extent.height) *
           std::min<int64_t>(extent.width + 2 * margin, full_extent.width);
  };
  const int64_t output_margin =
      int64_t{2} * equivariance.margin * equivariance.output_stride / equivariance.input_stride;
  const int64_t elements_per_slice =
      count_pixels(geometry.input, geometry.full_input, equivariance.margin) *
          spec.get_input_channel_count() +
      count_pixels(geometry.output, geometry.full_output, output_margin) *
          spec.output.channel_count;
  return kFloatBytes * (kImageCopyCount * elements_per_slice * geometry.slice_count +
                        kWeightCopyCount * spec.count_weight_elements());
}

/// The state of a LibTorch kernel accumulates the gradients of its parameters.
kernels::Footprint compute_libtorch_footprint(const kernels::KernelSpec& spec) {
  kernels::Footprint footprint;
  if (!spec.is_training) return footprint;
  for (const graph::ParameterSpec& parameter : spec.list_parameters()) {
    footprint.state_bytes += kFloatBytes * parameter.count_elements();
  }
  return footprint;
}

}  // namespace

void ScratchRequirements::include_calls(const LoweredGraph& lowered_graph,
                                        const std::vector<graph::Placement>& placements,
                                        int slice_count) {
  const Target& target = lowered_graph.target;
  state_bytes.resize(lowered_graph.size());
  for (int op_index = 1; op_index < lowered_graph.size(); ++op_index) {
    const kernels::KernelSpec& spec = lowered_graph.kernel_specs[op_index];
    const kernels::Geometry geometry = create_geometry(placements[op_index], slice_count);
    kernels::Footprint footprint;
    if (lowered_graph.uses_libtorch(op_index)) {
      libtorch_bytes = std::max(libtorch_bytes, estimate_libtorch_bytes(spec, geometry));
      footprint = compute_libtorch_footprint(spec);
    } else {
      footprint = target.is_gpu
                      ? kernels::cuda::compute_footprint(spec, geometry)
                      : kernels::cpu::compute_footprint(spec, geometry, target.thread_count);
    }
    // A transposed weight is converted into the state through one temporary.
    const Bytes weight_bytes = spec.get_transposed_weight_bytes();
    libtorch_bytes = std::max(libtorch_bytes, weight_bytes);
    state_bytes[op_index] = std::max(
        state_bytes[op_index], weight_bytes + round_up(footprint.state_bytes, kernels::kAlignment));
    workspace_bytes =
        std::max(workspace_bytes, round_up(footprint.workspace_bytes, kernels::kAlignment));
  }
}

void ScratchRequirements::share_state(const graph::Graph& graph) {
  is_state_shared = true;
  const std::vector<graph::Parameter> parameters = graph::list_parameters(graph);
  libtorch_bytes +=
      2 * kFloatBytes *
      std::ranges::max(parameters, {}, &graph::Parameter::element_count).element_count;
}

Bytes ScratchRequirements::get_total_state_bytes() const {
  if (is_state_shared) return std::ranges::max(state_bytes);
  return std::reduce(state_bytes.begin(), state_bytes.end());
}

Bytes ScratchRequirements::get_total_bytes() const {
  return get_total_state_bytes() + workspace_bytes + libtorch_bytes;
}

}  // namespace denoise::planner
