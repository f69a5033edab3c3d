#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "core/extent.h"

// Captioned slices side by side in one PNG image. All functions are thread-safe.
namespace denoise::report {

/// A CT display window.
struct DisplayWindow {
  const char* name;
  double level_hu;
  double width_hu;
};

inline constexpr std::array kDisplayWindows{DisplayWindow{"Soft tissue", 40, 400},
                                            DisplayWindow{"Lung", -600, 1500}};

/// Whether images with this resolved `data.values` are assumed to have LoDoPaB's scale and
/// orientation.
bool is_ct_scale(const std::string& resolved_values);

/// One slice of a grid.
struct Panel {
  std::string caption;
  std::vector<float> pixels;  // [C, height, width], in the network's value range and orientation
};

struct PngImage {
  Extent extent;
  std::string data;  // an encoded 8-bit PNG
  int channel_count = 1;
};

/// Renders one column per panel; every panel has size `extent`. With `is_hounsfield`, the slices
/// are transposed to the radiological orientation and there is one row per display window.
/// Otherwise there is one row, scaled from the minimum to the maximum of the last panel. Three
/// channels are shown as RGB; of any other number, only the first is shown.
PngImage render_image_grid(const std::vector<Panel>& panels, Extent extent, bool is_hounsfield);

/// Writes the result of `render_image_grid` atomically.
void write_image_grid(const std::filesystem::path& path, const std::vector<Panel>& panels,
                      Extent extent, bool is_hounsfield = true);

}  // namespace denoise::report
