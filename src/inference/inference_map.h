#pragma once

#include <cmath>
#include <optional>
#include <span>

#include "core/extent.h"
#include "data/statistics/ct_histogram.h"
#include "data/transforms/value_map.h"
#include "inference/model_domain.h"

namespace denoise::inference {

/// Converts stored slices to the network's input, and its output back to stored values. Immutable.
///
/// The input is clipped only as the training inputs were. The output retains the stored value of
/// padding, of metal, of pixels outside a soft-tissue window, and of any pixel that the network
/// does not change. Noise below the value of air is denoised like any other pixel.
///
/// All spans are row-major slices of `extent`.
class InferenceMap {
 public:
  /// `domain` is empty for imported weights.
  InferenceMap(const data::ValueMap& value_map, io::StorageType storage_type,
               const std::optional<ModelDomain>& domain);

  [[nodiscard]] const data::ValueMap& get_value_map() const { return value_map_; }

  /// Whether the stored values are CT numbers, possibly with an offset.
  [[nodiscard]] bool is_ct() const { return is_ct_; }

  /// Maps HU to normalized values. Requires is_ct().
  [[nodiscard]] const data::HuScale& get_hu_scale() const { return hu_scale_; }

  /// Normalizes and clips a stored value that is not padding.
  [[nodiscard]] float encode_value(double stored_value) const;

  /// Writes the network's `input` for the slice `stored_pixels`. Padding is replaced by air.
  void encode_input(std::span<const float> stored_pixels, Extent extent,
                    std::span<float> input) const;

  /// Converts `output` to stored values in place. `stored_pixels` is as passed to encode_input.
  void decode_output(std::span<const float> stored_pixels, Extent extent,
                     std::span<float> output) const;

  /// The fraction of a sample of stored values that is neither clipped nor padding.
  [[nodiscard]] double compute_unclipped_fraction(const data::ImageSample& sample) const;

 private:
  /// Calls `visit(pixel_index)` for each padding pixel.
  void visit_padding(std::span<const float> stored_pixels, Extent extent, const auto& visit) const;

  data::ValueMap value_map_;
  bool is_ct_;
  data::HuScale hu_scale_;  // from HU to normalized values; valid if `is_ct_`
  double clip_low_ = -INFINITY;
  double clip_high_ = INFINITY;
};

}  // namespace denoise::inference
