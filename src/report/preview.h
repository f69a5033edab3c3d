#pragma once

#include <span>
#include <string>

#include "report/image_grid.h"
#include "report/snapshot.h"

// The slices that the viewer shows. All functions are thread-safe.
namespace denoise::report {

/// A center crop of at most training::kPreviewSize pixels per side.
struct Preview {
  std::string label;
  Extent extent;
  Panel input;  // the captions describe the uncropped slices
  Panel output;
  Panel target;  // has no pixels if there is no target
};

/// Crops three images of [channels, height, width]; `target` may be empty. The captions are empty.
Preview create_preview(const std::string& label, Extent extent, std::span<const float> input,
                       std::span<const float> output, std::span<const float> target);

/// With `is_hounsfield`, the pixels are on LoDoPaB-CT's scale and are displayed in HU.
EncodedSlice encode_preview(const Preview& preview, bool is_hounsfield);

}  // namespace denoise::report
