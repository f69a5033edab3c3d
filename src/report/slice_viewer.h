#pragma once

#include <span>
#include <string>
#include <string_view>

#include "report/snapshot.h"

namespace denoise::report {

/// The slices of one model. The strings are unescaped text.
struct ViewerRun {
  std::string name;
  std::string caption;  // follows the section's title
  bool is_hounsfield = false;
  bool is_paired = false;  // the orientation of paired images is unknown, so it can be transposed
  std::span<const EncodedSlice> slices;
};

/// Returns an HTML section with the slices of `runs`; empty if there are no runs. Thread-safe.
std::string render_slice_viewer(std::string_view title, std::span<const ViewerRun> runs);

}  // namespace denoise::report
