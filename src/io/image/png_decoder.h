#pragma once

#include <opencv2/core.hpp>
#include <string>
#include <vector>

#include "core/extent.h"

// The pixel values of a PNG file, for its reader and writer. All functions are thread-safe.
namespace denoise::io {

/// Returns an image with 1, 3 or 4 channels; the fourth is alpha. Palettes and bit depths below 8
/// are expanded. Throws InputError unless the file decodes to `expected_extent`.
cv::Mat decode_png(const std::string& path, Extent expected_extent);

/// Returns `gray_level + alpha_weight * alpha` for each palette entry, or infinity if the entry is
/// not gray.
std::vector<float> list_png_palette_levels(const std::string& path, int bit_depth,
                                           float alpha_weight);

/// Returns the factor by which decode_png scales gray samples with a `bit_depth` below 8 to 0..255.
float compute_png_expansion_factor(int bit_depth);

}  // namespace denoise::io
