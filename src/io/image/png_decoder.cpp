#include "io/image/png_decoder.h"

#include <algorithm>
#include <cmath>
#include <opencv2/imgcodecs.hpp>

#include "io/image/png_chunks.h"

namespace denoise::io {

cv::Mat decode_png(const std::string& path, Extent expected_extent) {
  // cv::imread does not report I/O errors. This throws FileError, which callers can retry.
  const File file(path, File::Mode::kRead);
  cv::Mat image;
  try {
    image = cv::imread(path, cv::IMREAD_UNCHANGED);
  } catch (const cv::Exception& error) {
    if (error.code == cv::Error::StsNoMem) {
      throw MemoryError("out of memory while decoding {}", path);
    }
  }
  run_with_file_context(path, [&] {
    check_format(!image.empty() && Extent{image.rows, image.cols} == expected_extent,
                 "the PNG pixel data cannot be decoded as a {} x {} image", expected_extent.height,
                 expected_extent.width);
  });
  return image;
}

std::vector<float> list_png_palette_levels(const std::string& path, int bit_depth,
                                           float alpha_weight) {
  const std::vector<PngPaletteEntry> palette =
      run_with_file_context(path, [&] { return read_png_palette(CheckedFile(path), bit_depth); });
  std::vector<float> levels;
  levels.reserve(palette.size());
  for (const auto [gray_level, alpha] : palette) {
    levels.push_back(gray_level < 0 ? INFINITY
                                    : static_cast<float>(gray_level) +
                                          alpha_weight * static_cast<float>(alpha));
  }
  return levels;
}

float compute_png_expansion_factor(int bit_depth) {
  return UINT8_MAX / static_cast<float>((1 << std::min(bit_depth, 8)) - 1);
}

}  // namespace denoise::io
