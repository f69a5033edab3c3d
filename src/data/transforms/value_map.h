#pragma once

#include <memory>
#include <span>
#include <string>

#include "data/options.h"
#include "io/format.h"

namespace denoise::data {

/// The linear map from stored values to normalized values, which are nominally 0 to 1. Immutable.
class ValueMap {
 public:
  /// Resolves `range` for `stack`. Throws InputError if `range` is kAuto and the sample type of
  /// `stack` does not determine a range.
  ValueMap(const ValueRange& range, const io::Stack& stack);

  /// Resolves `range` for floating-point samples, so kAuto is the identity.
  explicit ValueMap(const ValueRange& range = {});

  /// Normalizes in place as in training: Hounsfield units are clipped to [0, 1], as in LoDoPaB-CT.
  void normalize_pixels(std::span<float> pixels) const;

  /// The linear map and its inverse, without clipping. normalize() divides, so that integers map to
  /// exactly the floats of NumPy's x / 255.
  [[nodiscard]] double normalize(double stored) const { return (stored - low_) / get_width(); }
  [[nodiscard]] double denormalize(double value) const { return low_ + value * get_width(); }

  /// Returns the difference between the stored values that are mapped to 1 and to 0.
  [[nodiscard]] double get_width() const { return high_ - low_; }

  /// Returns whether `data.values` resolved to `hu`.
  [[nodiscard]] bool is_hounsfield() const { return is_hounsfield_; }

  /// Samples a few slices, and throws InputError if their values are inconsistent with the range.
  void check_values(const io::SliceReader& stored_slices) const;

  /// Returns a reader that applies normalize_pixels() to `stored_slices`.
  [[nodiscard]] std::shared_ptr<const io::SliceReader> wrap_reader(
      std::shared_ptr<const io::SliceReader> stored_slices) const;

  /// Returns the resolved range, which is never kAuto.
  [[nodiscard]] ValueRange get_range() const;

  /// Returns "stored 0 to 255 become 0 to 1". The format is fixed, because output provenance
  /// contains it.
  [[nodiscard]] std::string get_description() const;

  bool operator==(const ValueMap&) const = default;

 private:
  double low_ = 0;
  double high_ = 1;
  bool is_hounsfield_ = false;
};

}  // namespace denoise::data
