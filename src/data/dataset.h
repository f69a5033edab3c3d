#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/extent.h"
#include "data/adjacency/slice_adjacency.h"
#include "io/slice_reader.h"

namespace denoise::data {

/// The suffix of every error message that `data.check_pairs` controls.
inline constexpr const char* kCheckPairsHint =
    "or set `data.check_pairs` to false if this is intended";

/// One of the eight flips and rotations of a square. The flips precede the transposition.
struct Orientation {
  bool flip_rows = false;
  bool flip_columns = false;
  bool transpose = false;

  bool operator==(const Orientation&) const = default;
};

/// Transforms each channel of `image` in place. A transposition requires a square `extent`.
void apply_orientation(std::span<float> image, Extent extent, Orientation orientation);

/// The crop and the augmentation of one element of a batch.
struct Sample {
  int64_t slice_index = 0;  // in [0, Dataset::size())
  Offset origin;
  Orientation orientation;

  bool operator==(const Sample&) const = default;
};

/// Bounds, in normalized values, beyond which a pixel is a defect that would dominate the loss.
struct OutlierLimits {
  float max_difference = 0;  // between input and target, beyond the smaller of their magnitudes
  float max_magnitude = 0;
};

/// Pairs of noisy and clean slices in normalized values (nominally 0 to 1). Both readers have the
/// same slice count and extents. Copies refer to the same readers; const methods are thread-safe.
struct Dataset {
  std::shared_ptr<const io::SliceReader> inputs;
  std::shared_ptr<const io::SliceReader> targets;
  std::vector<int32_t> subset{};  // reader indices of the slices; empty selects all slices
  std::optional<OutlierLimits> outlier_limits{};  // requires readers with equal channel counts
  /// If set, the neighbors of an input slice are additional input channels. They must be in
  /// `subset`.
  std::shared_ptr<const SliceAdjacency> adjacency{};

  [[nodiscard]] int64_t size() const;

  /// The channels of a sample's input, including those of the adjacent slices.
  [[nodiscard]] int get_input_channel_count() const {
    return inputs->get_channel_count() * (adjacency ? adjacency->get_stacked_slice_count() : 1);
  }

  /// Converts an index in [0, size()) to an index of `inputs` and `targets`.
  [[nodiscard]] int64_t get_reader_index(int64_t slice_index) const {
    return subset.empty() ? slice_index : subset[slice_index];
  }

  [[nodiscard]] Extent get_slice_extent(int64_t slice_index) const;

  /// Reads a crop of both images, [channels, height, width], in the sample's orientation. Throws
  /// InputError for a NaN, an infinity or a pixel beyond `outlier_limits`.
  void load_sample(const Sample& sample, Extent extent, std::span<float> input,
                   std::span<float> target) const;
};

}  // namespace denoise::data
