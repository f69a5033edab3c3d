#include "planner/memory_plan.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/error.h"

namespace denoise::planner {
namespace {

constexpr Bytes kFloatBytes = sizeof(float);

// The budget that an error suggests applies to a new process, whose resident size can differ by
// this amount, because the page cache determines how much library code is mapped.
constexpr Bytes kRuntimeMarginBytes = 32 * kMiB;

/// The size of the inputs and targets of `slice_count` slices.
Bytes compute_batch_bytes(const graph::Graph& graph, const Workload& workload, int slice_count) {
  const int channel_count = graph.get_input_channel_count() + graph.get_output_channel_count();
  return kFloatBytes * channel_count * slice_count * workload.training_extent.get_pixel_count();
}

std::vector<MemoryReservation> list_fixed_reservations(const graph::Graph& graph,
                                                       const Target& target,
                                                       const Workload& workload,
                                                       const MemoryLimits& limits) {
  std::vector<MemoryReservation> reservations{
      {target.is_gpu ? "CUDA context and libraries" : "program and libraries",
       limits.runtime_bytes},
      {"weights and gradients", 2 * kFloatBytes * graph::count_parameters(graph)}};
  for (const MemoryReservation& reservation : workload.reservations) {
    if (reservation.is_on_device || !target.is_gpu) reservations.push_back(reservation);
  }
  if (target.is_gpu) {
    const Bytes inference_input_bytes =
        kFloatBytes * graph.get_input_channel_count() *
        get_max_inference_chunk_size(target, workload.inference_extent) *
        workload.inference_extent.get_pixel_count();
    const int slice_count =
        workload.is_batch_streamed ? get_max_chunk_size(target, workload) : workload.batch_size;
    // Batch uploads are double-buffered.
    reservations.push_back(
        {"images on the device",
         2 * compute_batch_bytes(graph, workload, slice_count) + inference_input_bytes});
  }
  return reservations;
}

Bytes estimate_schedule_bytes(const ExecutionSchedule& schedule) {
  constexpr Bytes kBytesPerAction = 400;  // with heap blocks, in the engine's two copies of a plan
  int64_t action_count = 0;
  for (const ChunkSchedule* phases : {&schedule.high_memory, &schedule.low_memory}) {
    for (const Phase& phase : *phases) action_count += std::ssize(phase.actions);
  }
  return kBytesPerAction * action_count;
}

std::string describe_tiling_restriction(const graph::Graph& graph) {
  const std::optional<int> node_index = graph::find_untileable_node(graph::fuse_graph(graph));
  if (!node_index) return "";
  const graph::Node& node = graph.get_node(*node_index);
  return fmt::format("no tiles, because layer `{}` ({}) requires full slices", node.name,
                     graph::get_type_name(node.op));
}

/// Returns a plan within the budget if there is one, and otherwise the smallest plan.
MemoryPlan build_best_effort_plan(const graph::Graph& graph, const Target& target,
                                  const Workload& workload, const MemoryLimits& limits) {
  const std::vector<MemoryReservation> reservations =
      list_fixed_reservations(graph, target, workload, limits);
  const Bytes available_bytes = limits.budget_bytes - compute_total_bytes(reservations);
  const auto build_plan = [&](Bytes training_bytes) {
    MemoryPlan plan{limits.budget_bytes, reservations, {}, {}};
    Bytes inference_bytes = available_bytes;
    if (workload.has_training()) {
      plan.training = plan_training(graph, target, workload, training_bytes);
      inference_bytes -= plan.training->scratch.libtorch_bytes;
      const Bytes schedule_bytes = estimate_schedule_bytes(plan.training->schedule);
      if (!target.is_gpu && schedule_bytes > kMiB) {
        plan.fixed_reservations.push_back({"schedule", schedule_bytes});
        inference_bytes -= schedule_bytes;
      }
    }
    if (workload.has_inference()) {
      plan.inference = plan_inference({graph, target, /*is_training=*/false},
                                      workload.inference_extent, inference_bytes);
    }
    return plan;
  };
  // A training plan that fits by itself may leave too little for its schedule and for inference.
  constexpr int kMaxRetryCount = 2;
  Bytes training_bytes = available_bytes;
  MemoryPlan plan = build_plan(training_bytes);
  for (int retry_index = 0; retry_index < kMaxRetryCount && plan.training; ++retry_index) {
    const Bytes excess_bytes = plan.get_peak_bytes() - limits.budget_bytes;
    if (excess_bytes <= 0 || plan.training->get_total_bytes() > training_bytes) break;
    training_bytes = plan.training->get_total_bytes() - excess_bytes * (2 << retry_index);
    plan = build_plan(training_bytes);
  }
  const bool is_smallest = !plan.training || plan.training->get_total_bytes() > training_bytes;
  return plan.get_peak_bytes() <= limits.budget_bytes || is_smallest ? plan : build_plan(0);
}

}  // namespace

Bytes MemoryPlan::get_buffer_bytes() const {
  return std::max(training ? training->get_buffer_bytes() : 0,
                  inference ? inference->get_buffer_bytes() : 0);
}

Bytes MemoryPlan::get_working_set_bytes() const {
  // The buffer remains allocated while LibTorch allocates for either kind of pass.
  return get_buffer_bytes() + std::max(training ? training->scratch.libtorch_bytes : 0,
                                       inference ? inference->scratch.libtorch_bytes : 0);
}

Bytes MemoryPlan::get_peak_bytes() const {
  return compute_total_bytes(fixed_reservations) + get_working_set_bytes();
}

MemoryPlan plan_memory(const graph::Graph& graph, const Target& target, const Workload& workload,
                       const MemoryLimits& limits) {
  MemoryPlan plan = build_best_effort_plan(graph, target, workload, limits);
  plan.tiling_restriction = describe_tiling_restriction(graph);
  const Bytes peak_bytes = plan.get_peak_bytes();
  if (peak_bytes <= limits.budget_bytes) return plan;

  const Bytes sufficient_budget_bytes = round_up(peak_bytes + kRuntimeMarginBytes, 16 * kMiB);
  throw MemoryError(
      "the smallest plan requires {} ({} bytes), but the budget is {}{}; use `--set "
      "memory.budget={}MiB` if that much memory is available",
      format_bytes(peak_bytes), peak_bytes, format_bytes(limits.budget_bytes),
      plan.tiling_restriction.empty() ? "" : "; " + plan.tiling_restriction,
      sufficient_budget_bytes / kMiB);
}

Bytes compute_retry_budget(const graph::Graph& graph, const Target& target,
                           const Workload& workload, const MemoryPlan& failed_plan) {
  const Bytes working_set_bytes = failed_plan.get_working_set_bytes();
  const Bytes reducible_bytes =
      working_set_bytes -
      build_best_effort_plan(graph, target, workload, {}).get_working_set_bytes();
  const Bytes peak_bytes = failed_plan.get_peak_bytes();
  const Bytes max_reduction_bytes = working_set_bytes / 4;
  if (reducible_bytes > 0) return peak_bytes - std::min(reducible_bytes, max_reduction_bytes);

  // The smallest training plan need not be the smallest in combination with inference.
  const Bytes runtime_bytes = failed_plan.fixed_reservations.front().size_bytes;
  for (Bytes reduction_bytes = max_reduction_bytes; reduction_bytes > 0; reduction_bytes /= 4) {
    const MemoryLimits limits{peak_bytes - reduction_bytes, runtime_bytes};
    const MemoryPlan plan = build_best_effort_plan(graph, target, workload, limits);
    if (plan.get_peak_bytes() <= limits.budget_bytes) return limits.budget_bytes;
  }
  return peak_bytes - max_reduction_bytes;
}

Bytes compute_host_bytes(const graph::Graph& graph, const Workload& workload) {
  // The pinned staging buffer.
  Bytes host_bytes =
      workload.is_batch_streamed ? 0 : compute_batch_bytes(graph, workload, workload.batch_size);
  for (const MemoryReservation& reservation : workload.reservations) {
    if (!reservation.is_on_device) host_bytes += reservation.size_bytes;
  }
  return host_bytes;
}

}  // namespace denoise::planner
