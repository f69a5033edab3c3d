#pragma once

#include <vector>

#include "report/preview.h"
#include "training/listener.h"

namespace denoise::report {

/// Retains center crops of up to training::kPreviewSliceCount evenly spaced slices of the latest
/// validation pass. Not thread-safe.
class PreviewCollector {
 public:
  /// The first batch of a pass discards the previous pass.
  void add_batch(const training::ValidationEvent& event);

  [[nodiscard]] std::vector<EncodedSlice> encode_slices(bool is_hounsfield) const;

  /// Renders the input, output and target of the middle preview, which must exist.
  [[nodiscard]] PngImage render_middle_slice(bool is_hounsfield) const;

 private:
  std::vector<Preview> previews_;
};

}  // namespace denoise::report
