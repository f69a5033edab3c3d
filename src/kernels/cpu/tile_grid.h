#pragma once

#include <algorithm>

#include "core/extent.h"
#include "kernels/cpu/range.h"

namespace denoise::kernels::cpu {

/// A horizontal sequence of `length` pixels or tiles that starts at pixel (y, x). Consecutive
/// pixels are `step` apart.
struct Run {
  int slice_index = 0;
  int y = 0;
  int x = 0;
  int length = 0;
  int step = 1;

  [[nodiscard]] Run translate(int dy, int dx) const {
    return {slice_index, y + dy, x + dx, length, step};
  }

  /// Multiplies the coordinates and the step by `factor`.
  [[nodiscard]] Run scale(int factor) const {
    return {slice_index, y * factor, x * factor, length, step * factor};
  }

  /// Removes the pixels below and to the right of `extent`.
  [[nodiscard]] Run clip_end(Extent extent) const {
    const Range steps = find_in_bounds_steps(x, step, y < extent.height ? length : 0, extent.width);
    return {slice_index, y, x, static_cast<int>(steps.end), step};
  }
};

/// The number of squares of `side` pixels, per axis, that cover `extent`.
inline Extent count_cells(Extent extent, int side) {
  return {static_cast<int>(ceil_div(extent.height, side)),
          static_cast<int>(ceil_div(extent.width, side))};
}

inline Run create_row_run(int slice_index, int64_t y, Range columns) {
  return {slice_index, static_cast<int>(y), static_cast<int>(columns.begin),
          static_cast<int>(columns.size())};
}

/// Assigns linear indices to the tiles that cover a batch of slices. A tile samples every `step`th
/// pixel, which splits an image into `step` x `step` interleaved subgrids. On each subgrid, a
/// convolution with dilation `step` is dense.
class TileGrid {
 public:
  TileGrid(int slice_count, Extent extent, int step = 1, Extent tile_extent = {1, 1})
      : slice_count_(slice_count),
        step_(step),
        y_axis_(extent.height, step, tile_extent.height),
        x_axis_(extent.width, step, tile_extent.width) {}

  [[nodiscard]] Range get_tile_range() const {
    return {0, int64_t{slice_count_} * y_axis_.tile_count * x_axis_.tile_count};
  }

  /// Returns the equally sized block that follows `block`, clipped to the grid.
  [[nodiscard]] Range get_next_block(Range block) const {
    return get_tile_range().intersect({block.end, block.end + block.size()});
  }

  /// Splits `block` into runs and calls `visit(run, offset)` for each. `offset` is the index of the
  /// run's first tile relative to `block.begin`.
  template <typename Visitor>
  void for_each_run(Range block, const Visitor& visit) const {
    for (int64_t tile_index = block.begin; tile_index < block.end;) {
      const int64_t row_index = tile_index / x_axis_.tile_count;
      const TilePosition x_position =
          x_axis_.locate_tile(static_cast<int>(tile_index % x_axis_.tile_count));
      const TilePosition y_position =
          y_axis_.locate_tile(static_cast<int>(row_index % y_axis_.tile_count));
      const int length = static_cast<int>(
          std::min<int64_t>(x_position.remaining_tile_count, block.end - tile_index));
      visit(Run{static_cast<int>(row_index / y_axis_.tile_count), y_position.first_pixel,
                x_position.first_pixel, length, step_},
            tile_index - block.begin);
      tile_index += length;
    }
  }

 private:
  struct TilePosition {
    int first_pixel;
    int remaining_tile_count;  // in the subgrid, including this tile
  };

  /// The first `long_subgrid_count` subgrids have one more pixel than the others.
  struct Axis {
    Axis(int pixel_count, int pixel_step, int tile_length)
        : step(pixel_step),
          tile_size(tile_length),
          long_subgrid_count(pixel_count % step),
          tiles_per_long_subgrid(static_cast<int>(ceil_div(pixel_count / step + 1, tile_size))),
          tiles_per_short_subgrid(static_cast<int>(ceil_div(pixel_count / step, tile_size))),
          tile_count(long_subgrid_count * tiles_per_long_subgrid +
                     (step - long_subgrid_count) * tiles_per_short_subgrid) {}

    [[nodiscard]] TilePosition locate_tile(int tile_index) const {
      const bool is_long_subgrid = tile_index < long_subgrid_count * tiles_per_long_subgrid;
      const int tiles_per_subgrid =
          is_long_subgrid ? tiles_per_long_subgrid : tiles_per_short_subgrid;
      const int local_index =
          is_long_subgrid ? tile_index : tile_index - long_subgrid_count * tiles_per_long_subgrid;
      const int subgrid_index =
          local_index / tiles_per_subgrid + (is_long_subgrid ? 0 : long_subgrid_count);
      return {subgrid_index + local_index % tiles_per_subgrid * tile_size * step,
              tiles_per_subgrid - local_index % tiles_per_subgrid};
    }

    int step;
    int tile_size;
    int long_subgrid_count;
    int tiles_per_long_subgrid;
    int tiles_per_short_subgrid;
    int tile_count;
  };

  int slice_count_;
  int step_;
  Axis y_axis_;
  Axis x_axis_;
};

}  // namespace denoise::kernels::cpu
