#include "planner/lowered_graph.h"

#include <algorithm>
#include <utility>

#include "kernels/lowering.h"

namespace denoise::planner {
namespace {

/// Images are stored in fp32, because bf16 quantizes soft tissue in steps of 4 to 8 HU. A tensor is
/// an image if it has no more channels than the graph's input or output, as a predicted residual
/// does, or if it is a rearrangement of images.
std::vector<bool> find_image_tensors(const graph::Graph& graph,
                                     const std::vector<graph::FusedOp>& fused_ops) {
  const int max_channel_count =
      std::max(graph.get_input_channel_count(), graph.get_output_channel_count());
  std::vector<bool> is_image;
  for (const graph::FusedOp& fused_op : fused_ops) {
    const bool reads_images =
        std::ranges::all_of(fused_op.inputs, [&](const graph::OpInput& input) {
          return static_cast<bool>(is_image[input.producer_index]);
        });
    is_image.push_back(fused_op.channel_count <= max_channel_count ||
                       (reads_images && !graph::has_filters(fused_op.op)));
    if (is_image.back() && std::holds_alternative<graph::ops::PixelShuffle>(fused_op.op)) {
      for (const graph::OpInput& input : fused_op.inputs) is_image[input.producer_index] = true;
    }
  }
  return is_image;
}

}  // namespace

LoweredGraph::LoweredGraph(graph::Graph source_graph, const Target& lowering_target,
                           bool is_training, graph::FusionOptions fusion_options)
    : graph(std::move(source_graph)),
      target(lowering_target),
      fused_ops(graph::fuse_graph(graph, fusion_options)) {
  const std::vector<bool> is_image = find_image_tensors(graph, fused_ops);
  for (int op_index = 0; op_index < size(); ++op_index) {
    const graph::FusedOp& fused_op = fused_ops[op_index];
    kernels::KernelSpec spec;
    spec.op = fused_op.op;
    spec.needs_grad_input = false;
    for (const graph::OpInput& input : fused_op.inputs) {
      spec.inputs.push_back(kernel_specs[input.producer_index].output);
      spec.needs_grad_input |= fused_ops[input.producer_index].requires_grad;
    }
    spec.output = {fused_op.channel_count,
                   is_image[op_index] ? graph::DType::kFloat32 : target.dtype};
    spec.is_training = is_training;
    spec.is_hopper = target.is_hopper;
    spec.use_libtorch = target.use_libtorch;
    spec.has_transposed_weight = fused_op.has_transposed_weight;
    kernel_specs.push_back(std::move(spec));
  }
}

bool LoweredGraph::uses_libtorch(int op_index) const {
  return target.use_libtorch || !kernels::has_native_kernel(fused_ops[op_index].op, target.is_gpu);
}

std::vector<graph::Placement> LoweredGraph::compute_full_placements(Extent image) const {
  return graph::compute_full_placements(graph, fused_ops, image);
}

std::vector<Bytes> LoweredGraph::compute_slice_bytes(
    const std::vector<graph::Placement>& placements) const {
  std::vector<Bytes> slice_bytes;
  for (int op_index = 0; op_index < size(); ++op_index) {
    const graph::TensorSpec output = kernel_specs[op_index].output;
    slice_bytes.push_back(placements[op_index].output.extent.get_pixel_count() *
                          output.channel_count * graph::get_element_bytes(output.dtype));
  }
  return slice_bytes;
}

std::vector<double> LoweredGraph::estimate_op_costs(
    const std::vector<graph::Placement>& placements) const {
  // The cost of loading or storing one element, in FLOPs of direct convolution. It applies to CPUs
  // with Winograd convolution and to GPUs with tensor cores.
  constexpr double kFlopsPerElement = 300;
  std::vector<double> costs;
  for (int op_index = 0; op_index < size(); ++op_index) {
    const Extent input = placements[op_index].input.extent;
    const Extent output = placements[op_index].output.extent;
    const int64_t element_count =
        input.get_pixel_count() * kernel_specs[op_index].get_input_channel_count() +
        output.get_pixel_count() * fused_ops[op_index].channel_count;
    costs.push_back(graph::count_forward_flops(graph, fused_ops[op_index], output) +
                    kFlopsPerElement * static_cast<double>(element_count));
  }
  return costs;
}

kernels::Geometry create_geometry(const graph::Placement& placement, int slice_count) {
  return {.slice_count = slice_count,
          .input = placement.input.extent,
          .output = placement.output.extent,
          .input_origin = placement.input.origin,
          .output_origin = placement.output.origin,
          .full_input = placement.full_input,
          .full_output = placement.full_output};
}

}  // namespace denoise::planner
