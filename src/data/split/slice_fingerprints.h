#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/dataset.h"

namespace denoise::data {

/// Hashes a target slice in normalized values. The result is independent of the dose and of the
/// lossless file format.
uint64_t compute_slice_fingerprint(std::span<const float> pixels);

/// A set of slice fingerprints, for detecting an overlap between training and test data. Const
/// methods are thread-safe.
class FingerprintSet {
 public:
  /// Parses the result of to_string().
  explicit FingerprintSet(std::string_view text);

  /// Reads the targets of `dataset` in parallel, and adds their fingerprints.
  void add_targets(const Dataset& dataset);

  [[nodiscard]] bool contains(uint64_t fingerprint) const;

  /// Returns 16 hexadecimal digits per fingerprint, in ascending order.
  [[nodiscard]] std::string to_string() const;

 private:
  std::vector<uint64_t> sorted_fingerprints_;
};

}  // namespace denoise::data
