#include "diagnosis/plan_table.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <string_view>

#include "core/format.h"
#include "diagnosis/autograd_trace.h"
#include "planner/plan_summary.h"

namespace denoise::diagnosis {
namespace {

std::string_view get_dtype_name(graph::DType dtype) {
  switch (dtype) {
    case graph::DType::kBFloat16:
      return "bf16";
    case graph::DType::kFloat16:
      return "fp16";
    case graph::DType::kFloat32:
      break;
  }
  return "fp32";
}

/// Whether the output of a fused op is never recomputed.
bool is_output_retained(const planner::ChunkSchedule& schedule, int op_index) {
  int64_t forward_count = 0;
  for (const planner::Phase& phase : schedule) {
    forward_count +=
        std::ranges::count_if(phase.actions, [op_index](const planner::Action& action) {
          return action.kind == planner::Action::Kind::kForward && action.op_index == op_index;
        });
  }
  return forward_count == 1;
}

int count_retained_slices(const planner::ExecutionSchedule& schedule, int op_index) {
  const int high_memory_slice_count =
      std::min(schedule.slice_count, schedule.high_memory_chunk_count * schedule.chunk_size);
  const int low_memory_slice_count = schedule.slice_count - high_memory_slice_count;
  return (is_output_retained(schedule.high_memory, op_index) ? high_memory_slice_count : 0) +
         (is_output_retained(schedule.low_memory, op_index) ? low_memory_slice_count : 0);
}

std::string format_layer_table(const planner::TrainingPlan& plan,
                               const planner::LoweredGraph& lowered_graph, Extent image_extent) {
  constexpr const char* kRowFormat = "{:<24}{:>18}{:>13}{:>14}{:>15}{:>13}\n";
  constexpr int kPassCount = 3;  // forward, input gradient and weight gradient
  const auto placements = lowered_graph.compute_full_placements(image_extent);
  const std::vector<Bytes> slice_bytes = lowered_graph.compute_slice_bytes(placements);
  std::string table = fmt::format(kRowFormat, "layer", "output", "size/slice", "retained for",
                                  "retained size", "GFLOP/slice");
  for (int op_index = 1; op_index < lowered_graph.size(); ++op_index) {
    const graph::FusedOp& fused_op = lowered_graph.fused_ops[op_index];
    const Extent extent = placements[op_index].full_output;
    const int retained_count = count_retained_slices(plan.schedule, op_index);
    const double flop_count = graph::count_forward_flops(lowered_graph.graph, fused_op, extent);
    table += fmt::format(
        kRowFormat, lowered_graph.graph.get_node(fused_op.node_index).name,
        fmt::format("{} x {} x {}", fused_op.channel_count, extent.height, extent.width),
        format_bytes(slice_bytes[op_index]),
        format_count(retained_count, plan.is_tiled() ? "tile" : "slice"),
        format_bytes(plan.schedule.slice_bytes[op_index] * retained_count),
        fmt::format("{:.1f}", kPassCount * flop_count / 1e9));
  }
  return table;
}

std::string format_memory_item(const planner::MemoryItem& item) {
  return fmt::format("{:<42}{:>13}{}\n", item.name, format_bytes(item.size_bytes),
                     item.note.empty() ? "" : "   " + item.note);
}

/// Returns the last forward allocation that exceeds 5% of the peak, which is the one that fails on
/// a GPU with slightly too little memory.
const TracedAllocation& find_last_large_allocation(const AutogradTrace& trace) {
  const TracedAllocation* last_allocation = &trace.allocations.front();
  for (const TracedAllocation& allocation : trace.allocations) {
    if (!allocation.is_backward && allocation.requested_bytes > trace.peak_bytes / 20) {
      last_allocation = &allocation;
    }
  }
  return *last_allocation;
}

std::string format_pytorch_comparison(const graph::Graph& graph,
                                      const planner::Workload& workload) {
  const AutogradTrace trace = trace_autograd(graph, workload.training_extent, workload.batch_size);
  const TracedAllocation& allocation = find_last_large_allocation(trace);
  return format_memory_item(
             {"eager PyTorch in fp32", trace.peak_bytes, "excluding its runtime and workspaces"}) +
         fmt::format("It has {} allocated when {} requests {}.\n",
                     format_bytes(allocation.allocated_bytes), allocation.description,
                     format_bytes(allocation.requested_bytes));
}

}  // namespace

std::string format_plan_table(const planner::MemoryPlan& plan, const graph::Graph& graph,
                              const planner::Target& target, const planner::Workload& workload) {
  std::string text;
  if (plan.training) {
    const Extent extent = workload.training_extent;
    const planner::LoweredGraph lowered_graph(graph, target, /*is_training=*/true);
    text +=
        fmt::format("batch_size={}, {} x {} pixels, {}, {}\n\n", workload.batch_size, extent.height,
                    extent.width, target.is_gpu ? "GPU" : "CPU", get_dtype_name(target.dtype));
    text += format_layer_table(*plan.training, lowered_graph, extent) + "\n";
  }
  for (const planner::MemoryItem& item : planner::list_memory_items(plan)) {
    text += format_memory_item(item);
  }
  text += format_memory_item(
      {"peak", plan.get_peak_bytes(), "budget " + format_bytes(plan.budget_bytes)});
  if (!plan.tiling_restriction.empty())
    text += fmt::format("\nThe plan can use {}.\n", plan.tiling_restriction);
  if (plan.training) text += "\n" + format_pytorch_comparison(graph, workload);
  return text;
}

}  // namespace denoise::diagnosis
