#pragma once

#include <vector>

#include "core/bytes.h"
#include "planner/lowered_graph.h"

namespace denoise::planner {

/// The scratch memory that the kernels of a lowered graph require for a set of calls. The state
/// and workspace sizes are multiples of kernels::kAlignment.
struct ScratchRequirements {
  std::vector<Bytes> state_bytes;  // per fused op
  Bytes workspace_bytes = 0;       // one buffer for all native kernels
  Bytes libtorch_bytes = 0;        // estimated temporaries of the ops that run on LibTorch

  /// Whether all kernels use one state buffer, so that each call must pack its weights again.
  bool is_state_shared = false;

  /// Increases the sizes to also support each fused op at `placements` with `slice_count` slices.
  void include_calls(const LoweredGraph& lowered_graph,
                     const std::vector<graph::Placement>& placements, int slice_count);

  /// Sets `is_state_shared`, and reserves a temporary for the gradients of one call.
  void share_state(const graph::Graph& graph);

  [[nodiscard]] Bytes get_total_state_bytes() const;
  [[nodiscard]] Bytes get_total_bytes() const;
};

}  // namespace denoise::planner
