#pragma once

#include <vector>

#include "core/bytes.h"
#include "core/extent.h"
#include "graph/fusion.h"
#include "graph/graph.h"
#include "graph/placement.h"
#include "kernels/kernel.h"
#include "planner/target.h"

namespace denoise::planner {

/// A graph after fusion, with a kernel specification for each fused op. Fused op 0 is the input
/// and has no kernel. Const members are thread-safe.
///
/// The graph's input and output are fp32, as are interior tensors that contain images. All other
/// tensors have the target's dtype.
struct LoweredGraph {
  LoweredGraph(graph::Graph source_graph, const Target& lowering_target, bool is_training,
               graph::FusionOptions fusion_options = {});

  /// The number of fused ops.
  [[nodiscard]] int size() const { return static_cast<int>(fused_ops.size()); }

  /// Whether a fused op runs on LibTorch, because the target requests it or has no native kernel.
  [[nodiscard]] bool uses_libtorch(int op_index) const;

  /// One placement per fused op. Throws InputError if the graph does not accept `image`.
  [[nodiscard]] std::vector<graph::Placement> compute_full_placements(Extent image) const;

  /// For each fused op, the size of its stored output for one slice.
  [[nodiscard]] std::vector<Bytes> compute_slice_bytes(
      const std::vector<graph::Placement>& placements) const;

  /// For each fused op, the time of a forward pass over one slice, in FLOP equivalents.
  [[nodiscard]] std::vector<double> estimate_op_costs(
      const std::vector<graph::Placement>& placements) const;

  graph::Graph graph;
  Target target;
  std::vector<graph::FusedOp> fused_ops;
  std::vector<kernels::KernelSpec> kernel_specs;  // per fused op
};

/// The sizes of a kernel call that processes `slice_count` slices at `placement`.
kernels::Geometry create_geometry(const graph::Placement& placement, int slice_count);

}  // namespace denoise::planner
