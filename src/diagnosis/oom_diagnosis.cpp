#include "diagnosis/oom_diagnosis.h"

#include <algorithm>
#include <cstdlib>

namespace denoise::diagnosis {
namespace {

// A typical upper bound for a CUDA context, including the kernels of its libraries.
constexpr Bytes kMaxContextBytes = 3 * kGiB / 2;

/// Returns the size of the segment that PyTorch requests from the driver, which its message
/// reports.
Bytes compute_segment_bytes(Bytes tensor_bytes) {
  if (tensor_bytes > kMiB && tensor_bytes < 10 * kMiB) return 20 * kMiB;
  return round_up(tensor_bytes, 2 * kMiB);
}

/// Returns the maximum error of a size that is printed with two decimals.
Bytes compute_rounding_error(Bytes size_bytes) { return (size_bytes >= kGiB ? kGiB : kMiB) / 200; }

OomCause classify_cause(Bytes requested_bytes, const GpuStatistics& gpu, Bytes context_bytes,
                        Bytes other_process_bytes) {
  if (gpu.allowed_bytes && gpu.get_reserved_bytes() + requested_bytes > *gpu.allowed_bytes &&
      gpu.free_bytes >= requested_bytes) {
    return OomCause::kMemoryFraction;
  }
  if (gpu.get_reserved_bytes() > gpu.capacity_bytes) return OomCause::kOversubscription;
  // A driver cannot allocate all of the memory that it reports as free.
  const Bytes unusable_bytes = std::max(32 * kMiB, gpu.capacity_bytes / 50);
  if (gpu.free_bytes >= requested_bytes + unusable_bytes) return OomCause::kExternalLimit;

  const Bytes typical_context_bytes = std::min(context_bytes, kMaxContextBytes);
  const Bytes live_tensor_bytes = gpu.allocated_bytes - gpu.graph_pool_bytes;
  if (live_tensor_bytes + requested_bytes > gpu.capacity_bytes - typical_context_bytes) {
    return OomCause::kLiveTensors;
  }

  // Some overhead is normal. The largest overhead is the cause if it is at least 20% of capacity.
  const Bytes library_bytes = context_bytes - typical_context_bytes;
  const Bytes overhead_bytes =
      std::max({other_process_bytes, gpu.cached_bytes, gpu.graph_pool_bytes, library_bytes});
  if (overhead_bytes < gpu.capacity_bytes / 5) return OomCause::kLiveTensors;
  if (overhead_bytes == other_process_bytes) return OomCause::kOtherProcess;
  if (overhead_bytes == gpu.graph_pool_bytes) return OomCause::kGraphPools;
  return overhead_bytes == gpu.cached_bytes ? OomCause::kFragmentation : OomCause::kOtherLibrary;
}

}  // namespace

OomDiagnosis diagnose_oom(Bytes requested_bytes, const GpuStatistics& gpu) {
  const Bytes external_bytes =
      std::max<Bytes>(0, gpu.capacity_bytes - gpu.free_bytes - gpu.get_reserved_bytes());
  const Bytes context_bytes = std::clamp<Bytes>(
      gpu.process_bytes ? *gpu.process_bytes - gpu.get_reserved_bytes() : kMaxContextBytes, 0,
      external_bytes);
  const Bytes other_process_bytes = external_bytes - context_bytes;
  return {.cause = classify_cause(requested_bytes, gpu, context_bytes, other_process_bytes),
          .context_bytes = context_bytes,
          .other_process_bytes = other_process_bytes,
          .available_bytes = std::min(gpu.capacity_bytes - external_bytes,
                                      gpu.allowed_bytes.value_or(gpu.capacity_bytes))};
}

std::optional<TracedAllocation> find_failed_allocation(const AutogradTrace& trace,
                                                       Bytes requested_bytes,
                                                       Bytes allocated_bytes) {
  const auto compute_distance = [allocated_bytes](const TracedAllocation& allocation) {
    return std::abs(allocation.allocated_bytes - allocated_bytes);
  };
  std::optional<TracedAllocation> best_match;
  for (const TracedAllocation& allocation : trace.allocations) {
    const bool has_requested_size =
        std::abs(compute_segment_bytes(allocation.requested_bytes) - requested_bytes) <=
        compute_rounding_error(requested_bytes);
    const bool is_reachable =
        allocation.allocated_bytes <= allocated_bytes + compute_rounding_error(allocated_bytes);
    if (has_requested_size && is_reachable &&
        (!best_match || compute_distance(allocation) < compute_distance(*best_match))) {
      best_match = allocation;
    }
  }
  return best_match;
}

}  // namespace denoise::diagnosis
