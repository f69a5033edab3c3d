#include "graph/placement.h"

#include <algorithm>
#include <cstdint>

#include "core/error.h"

namespace denoise::graph {
namespace {

PixelRange get_row_range(Rect rect) {
  return {rect.origin.y, rect.origin.y + rect.extent.height - 1};
}

PixelRange get_column_range(Rect rect) {
  return {rect.origin.x, rect.origin.x + rect.extent.width - 1};
}

Rect make_rect(PixelRange rows, PixelRange columns) {
  return {{static_cast<int>(rows.first), static_cast<int>(columns.first)},
          {static_cast<int>(rows.last - rows.first + 1),
           static_cast<int>(columns.last - columns.first + 1)}};
}

Rect compute_bounding_rect(Rect left, Rect right) {
  if (left.extent.get_pixel_count() == 0) return right;
  const auto merge_ranges = [](PixelRange a, PixelRange b) {
    return PixelRange{std::min(a.first, b.first), std::max(a.last, b.last)};
  };
  return make_rect(merge_ranges(get_row_range(left), get_row_range(right)),
                   merge_ranges(get_column_range(left), get_column_range(right)));
}

/// Maps a region of `source` to the proportional region of `destination`.
Rect scale_rect(Rect rect, Extent source, Extent destination) {
  const auto scale_range = [](PixelRange range, int source_length, int destination_length) {
    return PixelRange{range.first * destination_length / source_length,
                      (range.last + 1) * destination_length / source_length - 1};
  };
  return make_rect(scale_range(get_row_range(rect), source.height, destination.height),
                   scale_range(get_column_range(rect), source.width, destination.width));
}

/// Clamped to the input, and nonempty even if the output depends only on padding.
Rect compute_input_region(const Op& op, const Placement& placement) {
  const auto compute_range = [&op](PixelRange output, Axis axis) {
    const PixelRange range = std::visit(
        [&](const auto& typed_op) { return typed_op.compute_input_range(output, axis); }, op);
    return PixelRange{std::clamp<int64_t>(range.first, 0, axis.input_length - 1),
                      std::clamp<int64_t>(range.last, 0, axis.input_length - 1)};
  };
  const Extent input = placement.full_input;
  const Extent output = placement.full_output;
  return make_rect(
      compute_range(get_row_range(placement.output), {true, input.height, output.height}),
      compute_range(get_column_range(placement.output), {false, input.width, output.width}));
}

}  // namespace

std::vector<Placement> compute_full_placements(const Graph& graph,
                                               const std::vector<FusedOp>& fused_ops,
                                               Extent image) {
  const std::vector<Extent> extents = graph.infer_extents(image);
  const auto get_input_extent = [&](int node_index) {
    return extents[graph.get_node(node_index).inputs.front()];
  };
  std::vector<Placement> placements;
  for (const FusedOp& fused_op : fused_ops) {
    Extent input = image;
    if (!fused_op.inputs.empty()) {
      const auto& [producer_index, crop_indices] = fused_op.inputs.front();
      input = crop_indices.empty() ? placements[producer_index].full_output
                                   : extents[crop_indices.back()];
    }
    const Extent output =
        std::visit([&](const auto& op) { return op.infer_extent(std::array{input}); }, fused_op.op);
    Placement placement{{{}, input}, {{}, output}, input, output, {}, {{}, output}};
    for (const OpInput& op_input : fused_op.inputs) {
      Offset& offset = placement.input_offsets.emplace_back();
      for (const int crop_index : op_input.crop_node_indices) {
        offset.y += (get_input_extent(crop_index).height - extents[crop_index].height) / 2;
        offset.x += (get_input_extent(crop_index).width - extents[crop_index].width) / 2;
      }
    }
    placements.push_back(placement);
  }
  return placements;
}

Rect expand_region(Rect region, int halo, Extent bounds) {
  const auto expand_range = [halo](PixelRange range, int length) {
    return PixelRange{std::max<int64_t>(range.first - halo, 0),
                      std::min<int64_t>(range.last + halo, length - 1)};
  };
  return make_rect(expand_range(get_row_range(region), bounds.height),
                   expand_range(get_column_range(region), bounds.width));
}

std::vector<Placement> compute_tile_placements(const std::vector<FusedOp>& fused_ops,
                                               const std::vector<Placement>& full_placements,
                                               Rect tile, bool is_training, int output_halo) {
  const Extent image = full_placements.back().full_output;
  if (tile.extent == image) return full_placements;
  if (const std::optional<int> node_index = find_untileable_node(fused_ops)) {
    throw Error("the tile has {} x {} pixels, but layer {} requires the full {} x {}",
                tile.extent.height, tile.extent.width, *node_index, image.height, image.width);
  }
  std::vector<Placement> placements = full_placements;
  for (size_t op_index = 1; op_index < fused_ops.size(); ++op_index) {
    Placement& placement = placements[op_index];
    placement.output = {};
    if (!is_training || !fused_ops[op_index].norm_node_index) continue;
    placement.interior = scale_rect(tile, image, placement.full_output);
    // Nonempty, so that the extent along each axis is independent of the other axis.
    const auto [origin, extent] = placement.interior;
    placement.output = {origin, {std::max(extent.height, 1), std::max(extent.width, 1)}};
  }
  placements.back().output = expand_region(tile, output_halo, image);
  placements.back().interior = tile;

  // In reverse topological order, every consumer has extended an output region before it is read.
  for (size_t op_index = fused_ops.size() - 1; op_index > 0; --op_index) {
    const FusedOp& fused_op = fused_ops[op_index];
    Placement& placement = placements[op_index];
    placement.input = compute_input_region(fused_op.op, placement);
    for (size_t input_index = 0; input_index < fused_op.inputs.size(); ++input_index) {
      Offset& offset = placement.input_offsets[input_index];
      offset = {offset.y + placement.input.origin.y, offset.x + placement.input.origin.x};
      Rect& producer_output = placements[fused_op.inputs[input_index].producer_index].output;
      producer_output = compute_bounding_rect(producer_output, {offset, placement.input.extent});
    }
  }
  for (size_t op_index = 1; op_index < fused_ops.size(); ++op_index) {
    const std::vector<OpInput>& inputs = fused_ops[op_index].inputs;
    for (size_t input_index = 0; input_index < inputs.size(); ++input_index) {
      const Offset buffer_origin = placements[inputs[input_index].producer_index].output.origin;
      Offset& offset = placements[op_index].input_offsets[input_index];
      offset = {offset.y - buffer_origin.y, offset.x - buffer_origin.x};
    }
  }
  return placements;
}

}  // namespace denoise::graph
