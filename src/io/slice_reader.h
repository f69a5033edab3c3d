#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "core/bytes.h"
#include "core/extent.h"

namespace denoise::io {

/// Random access to a stack of 2-D slices, which are read on demand. Pixels are row-major floats.
/// All methods are thread-safe.
class SliceReader {
 public:
  SliceReader() = default;
  SliceReader(const SliceReader&) = delete;
  SliceReader& operator=(const SliceReader&) = delete;
  virtual ~SliceReader() = default;

  [[nodiscard]] virtual int64_t get_slice_count() const = 0;

  /// The maximum height and width over all slices.
  [[nodiscard]] virtual Extent get_extent() const = 0;

  /// Differs from get_extent() only in a concatenation of stacks with different extents.
  [[nodiscard]] virtual Extent get_slice_extent(int64_t /*index*/) const { return get_extent(); }

  /// The number of channels of each slice, such as 3 for RGB.
  [[nodiscard]] virtual int get_channel_count() const { return 1; }

  /// Reads `region` of slice `index`, or throws. `region` must lie within the slice. `pixels` is
  /// [C, height, width] and receives the first C channels, for any C up to get_channel_count().
  virtual void read_region(int64_t index, const Rect& region, std::span<float> pixels) const = 0;

  /// Identifies a slice in messages: "slice 7 of ground_truth_train_002.hdf5".
  [[nodiscard]] virtual std::string describe_slice(int64_t index) const = 0;

  /// An upper bound on the temporary memory of `thread_count` concurrent reads, excluding their
  /// output buffers.
  [[nodiscard]] virtual Bytes get_workspace_bytes(int thread_count) const = 0;

  /// An upper bound on the memory that stays allocated between reads to locate slices in files.
  [[nodiscard]] virtual Bytes get_index_bytes() const = 0;

  void read_slice(int64_t index, std::span<float> pixels) const {
    read_region(index, {{}, get_slice_extent(index)}, pixels);
  }
};

/// The number of channels of `pixels`, which is [C, height, width].
inline int count_channels(std::span<const float> pixels, Extent extent) {
  return static_cast<int>(std::ssize(pixels) / extent.get_pixel_count());
}

/// One channel of `pixels`, which is [C, height, width].
template <typename Value>
std::span<Value> get_channel(std::span<Value> pixels, Extent extent, int64_t channel_index) {
  return pixels.subspan(channel_index * extent.get_pixel_count(), extent.get_pixel_count());
}

/// The centered rectangle of `extent` whose height and width are at most `max_side_length`.
Rect compute_center_crop(Extent extent, int max_side_length);

/// Calls `reader.read_region`. Throws InputError, naming the slice, for a NaN or an infinity.
void read_finite_region(const SliceReader& reader, int64_t index, const Rect& region,
                        std::span<float> pixels);

/// Copies `region` of `slice`, which has the given `extent`, to each channel of `pixels`.
void copy_region(std::span<const float> slice, Extent extent, const Rect& region,
                 std::span<float> pixels);

/// Implements read_region for a reader that can only produce full slices: calls `produce_slice`
/// and crops its result to `region`. Cropping keeps a thread-local buffer of one slice allocated.
void read_cropped_slice(Extent extent, const Rect& region, std::span<float> pixels,
                        const std::function<void(std::span<float>)>& produce_slice);

}  // namespace denoise::io
