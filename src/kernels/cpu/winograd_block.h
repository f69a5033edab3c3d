#pragma once

#include <array>

#include "kernels/cpu/buffer_layout.h"
#include "kernels/cpu/prefetcher.h"
#include "kernels/cpu/winograd_tiles.h"

namespace denoise::kernels::cpu {

/// The location of a TileBuffer in the state buffer or in the workspace.
struct TileBufferLayout {
  TileBufferLayout() = default;

  /// `point_stride` is an odd number of cache lines, so a tile's points map to distinct cache sets.
  TileBufferLayout(BufferLayout& parent, int64_t point_count, int64_t row_count, int64_t row_size)
      : row_stride(row_size),
        point_stride((ceil_div(row_count * row_stride, kFloatsPerCacheLine) | 1) *
                     kFloatsPerCacheLine),
        offset(parent.add_array(point_count * point_stride)) {}

  [[nodiscard]] TileBuffer get_buffer(float* parent_data) const {
    return {parent_data + offset, row_stride, point_stride};
  }

  int64_t row_stride = 0;
  int64_t point_stride = 0;
  int64_t offset = 0;
};

/// Applies the passes of TileTransforms to consecutive tiles of a TileGrid. The vertical passes use
/// a buffer `columns` [vertical point, column, channel], which needs up to `window_extent.width`
/// columns per window and `tile_extent.width` columns per tile.
class WinogradBlock {
 public:
  static constexpr int64_t kMaxTileCount = 48;

  /// `transforms` must outlive the block.
  WinogradBlock(const TileTransforms& transforms, const TileGrid& grid, Range tiles)
      : transforms_(transforms), tile_count_(tiles.size()) {
    grid.for_each_run(tiles, [&](Run run, int64_t /*offset*/) {
      run.length *= transforms.tile_extent.width;
      runs_[run_count_++] = run;
    });
  }

  [[nodiscard]] int64_t size() const { return tile_count_; }

  /// Enqueues the pixels of the tiles, translated by `offset`.
  template <typename View>
  void enqueue_prefetch(const ConcatView<View>& tensors, Offset offset,
                        Prefetcher& prefetcher) const {
    for (const Run run : get_runs()) {
      prefetcher.add_region(tensors, run.translate(offset.y, offset.x),
                            transforms_.tile_extent.height);
    }
  }

  /// A window starts at `offset` from the first pixel of its tile.
  void read_windows(const InputTensors& source, Offset offset, TileBuffer columns) const {
    read_columns(transforms_.read_input_windows, source, offset, get_halo_width(), columns);
  }
  void read_windows(const GradOutputTensor& source, Offset offset, TileBuffer columns) const {
    read_columns(transforms_.read_grad_output_windows, source, offset, get_halo_width(), columns);
  }
  void read_tiles(const InputTensors& source, TileBuffer columns) const {
    read_columns(transforms_.read_input_tiles, source, {}, 0, columns);
  }

  /// Applies the horizontal pass to one vertical point of the result of read_windows().
  void transform_windows(RowMatrix columns, int64_t channel_count, TileBuffer points) const {
    for (const Run run : get_runs()) {
      const int tile_count = run.length / transforms_.tile_extent.width;
      transforms_.transform_windows(columns, tile_count, channel_count, points);
      columns = columns.get_submatrix(run.length + get_halo_width());
      points = points.get_subbuffer(tile_count);
    }
  }

  void write_tiles(TileBuffer columns, const OutputTensor& destination, PartialSums sums) const {
    write_columns(transforms_.write_output_tiles, columns, destination, sums);
  }
  void write_tiles(TileBuffer columns, const GradInputTensors& destination,
                   PartialSums sums) const {
    write_columns(transforms_.write_grad_input_tiles, columns, destination, sums);
  }

 private:
  [[nodiscard]] std::span<const Run> get_runs() const { return {runs_.data(), run_count_}; }

  [[nodiscard]] int get_halo_width() const {
    return transforms_.window_extent.width - transforms_.tile_extent.width;
  }

  template <typename Function, typename View>
  void read_columns(Function read_run, const ConcatView<View>& source, Offset offset,
                    int halo_width, TileBuffer columns) const {
    for (Run run : get_runs()) {
      run.length += halo_width;
      read_run(source, run.translate(offset.y, offset.x), columns);
      columns = columns.get_subbuffer(run.length);
    }
  }

  template <typename Function, typename View>
  void write_columns(Function write_run, TileBuffer columns, const ConcatView<View>& destination,
                     PartialSums sums) const {
    for (const Run run : get_runs()) {
      write_run(columns, run, destination, sums);
      columns = columns.get_subbuffer(run.length);
    }
  }

  const TileTransforms& transforms_;
  int64_t tile_count_;
  std::array<Run, kMaxTileCount> runs_;  // the top row of pixels of each run of tiles
  size_t run_count_ = 0;
};

}  // namespace denoise::kernels::cpu
