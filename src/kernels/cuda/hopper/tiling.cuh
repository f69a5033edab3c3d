#pragma once

// A convolution with dilation d is a dense convolution on each of d x d interleaved subgrids. The
// subgrids of all slices, concatenated with overlapping zero padding, form one virtual image. The
// kernels tile the virtual image, and map it to tensor offsets through a small table per tile.

#include <algorithm>

#include "kernels/cuda/common.cuh"
#include "kernels/cuda/hopper/launch.h"
#include "kernels/cuda/hopper/wgmma.cuh"

namespace denoise::kernels::cuda::hopper {

inline constexpr int kTileWidth = 8;  // the row count of a wgmma core matrix
inline constexpr int kVectorsPerBlock = kChannelBlockSize / kVectorSize;

/// A row or column of a tensor. `position` is negative for padding.
struct alignas(8) TensorCoordinate {
  int slice_index;
  int position;
};

/// Maps one axis of the virtual image to tensor coordinates.
struct VirtualAxis {
  VirtualAxis(int stacked_slice_count, int source_length, int destination_length,
              int leading_padding, int kernel_size, int dilation_rate)
      : slice_count(stacked_slice_count),
        input_length(source_length),
        output_length(destination_length),
        padding(leading_padding),
        dilation(dilation_rate) {
    const auto subgrid_output_length = static_cast<int>(ceil_div(output_length, dilation));
    overlap = std::clamp(padding / dilation, 0, kernel_size - 1);
    const auto subgrid_input_length =
        static_cast<int>(ceil_div(std::max(input_length + padding, 0), dilation));
    const int padded_length = subgrid_output_length + kernel_size - 1;
    pitch = std::min(padded_length, std::max(padded_length - overlap, subgrid_input_length));
  }

  [[nodiscard]] int get_length() const { return slice_count * dilation * pitch; }

  __device__ TensorCoordinate map_input(int index) const {
    return map_index(index, padding, input_length);
  }
  __device__ TensorCoordinate map_output(int index) const {
    return map_index(index, 0, output_length);
  }

  __device__ TensorCoordinate map_index(unsigned index, int shift, int length) const {
    const unsigned subgrid_index = index / pitch;
    const int slice_index = subgrid_index / dilation;
    const int position = subgrid_index % dilation + index % pitch * dilation - shift;
    return {slice_index, slice_index < slice_count && position < length ? position : -1};
  }

  int slice_count;
  int input_length;
  int output_length;
  int padding;
  int dilation;
  int overlap;  // leading zeros of a subgrid, which are also trailing zeros of the previous one
  int pitch;    // the distance between consecutive subgrids
};

/// The tiling of the virtual image. Slices are stacked vertically.
struct TileGrid {
  TileGrid(const ConvArgs& args, int tile_height)
      : y_axis(args.slice_count, args.source.extent.height, args.destination.extent.height,
               args.padding.y, args.kernel_size, args.dilation),
        x_axis(1, args.source.extent.width, args.destination.extent.width, args.padding.x,
               args.kernel_size, args.dilation),
        column_count(static_cast<int>(ceil_div(x_axis.get_length(), kTileWidth))),
        tile_count(column_count * static_cast<int>(ceil_div(y_axis.get_length(), tile_height))) {}

  VirtualAxis y_axis;
  VirtualAxis x_axis;
  int column_count;
  int tile_count;
};

/// The offset of a row or column in the padding. Its sum with any other offset is negative.
inline constexpr int kInvalidOffset = -(1 << 30);

/// A pixel's offset in vectors is rows[block][y] + columns[block][x], which is negative in padding.
template <int kRowCount, int kColumnCount>
struct OffsetTable {
  /// Sets one entry for every channel block. `entry_index` enumerates the rows, then the columns.
  __device__ void set_entry(const Operand& operand, int entry_index, TensorCoordinate coordinate) {
#pragma unroll
    for (int block_index = 0; block_index < kMaxChannelBlockCount; ++block_index) {
      const TensorView& view = operand.blocks[block_index].y;
      const int pixel_stride = view.spec.channel_count / kVectorSize;
      const int row =
          coordinate.slice_index * view.stored_extent.height + view.origin.y + coordinate.position;
      const bool is_valid = coordinate.position >= 0 && block_index < operand.block_count;
      if (entry_index < kRowCount) {
        rows[block_index][entry_index] =
            is_valid ? row * view.stored_extent.width * pixel_stride : kInvalidOffset;
      } else {
        columns[block_index][entry_index - kRowCount] =
            is_valid ? (view.origin.x + coordinate.position) * pixel_stride +
                           view.first_channel / kVectorSize
                     : kInvalidOffset;
      }
    }
  }

  alignas(16) int rows[kMaxChannelBlockCount][kRowCount];
  int columns[kMaxChannelBlockCount][kColumnCount];
};

/// The offsets of one tile's source pixels, including the halo, and of its destination pixels.
template <int kKernelSize, int kTileHeight>
struct TileOffsets {
  static constexpr int kInputHeight = kTileHeight + kKernelSize - 1;
  static constexpr int kInputWidth = kTileWidth + kKernelSize - 1;

  /// Fills `source` and `destination`. Threads 0 to 127 must all call this function. If
  /// `tile_index` is out of range, all offsets are invalid.
  __device__ void fill_tables(const ConvArgs& args, const TileGrid& grid, int tile_index,
                              int thread_index) {
    const int top = tile_index / grid.column_count * kTileHeight;
    const int left = tile_index % grid.column_count * kTileWidth;
    const int entry_index = thread_index % 64;
    if (thread_index < kInputHeight + kInputWidth) {
      source.set_entry(args.source, entry_index,
                       entry_index < kInputHeight
                           ? grid.y_axis.map_input(top + entry_index)
                           : grid.x_axis.map_input(left + entry_index - kInputHeight));
    } else if (thread_index >= 64 && thread_index < 64 + kTileHeight + kTileWidth) {
      destination.set_entry(args.destination, entry_index,
                            entry_index < kTileHeight
                                ? grid.y_axis.map_output(top + entry_index)
                                : grid.x_axis.map_output(left + entry_index - kTileHeight));
    }
  }

  OffsetTable<kInputHeight, kInputWidth> source;
  OffsetTable<kTileHeight, kTileWidth> destination;
};

}  // namespace denoise::kernels::cuda::hopper
