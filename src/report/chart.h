#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Line charts as SVG. All functions are thread-safe.
namespace denoise::report {

struct Point {
  double x = 0;
  double y = 0;
};

struct Series {
  std::string name;           // legend entry; empty for none
  std::vector<Point> points;  // sorted by x; points outside the y scale's domain are omitted
  int color_index = 0;        // argument of get_palette_color()
  bool is_dashed = false;     // keeps a line visible where it coincides with another
};

/// A labeled vertical line.
struct Marker {
  double x = 0;
  std::string label;
  int color_index = 0;
};

struct Chart {
  enum class XScale : uint8_t {
    kLogarithmic,  // one tick per data point
    kInteger,      // linear, with ticks at round integers
    kLinear,
  };
  enum class YScale : uint8_t { kLinearFromZero, kLinear, kLogarithmic };

  std::string title;  // includes the unit of y
  std::string x_label;
  std::vector<Series> series;
  XScale x_scale = XScale::kLogarithmic;
  YScale y_scale = YScale::kLinearFromZero;
  std::vector<Marker> markers{};
};

/// Returns a CSS color for any `color_index` >= 0. The first six are colorblind-safe.
std::string get_palette_color(int color_index);

/// Renders the charts side by side in one SVG document. Long series are downsampled, so the size
/// of the document is bounded.
std::string render_svg(const std::vector<Chart>& charts);

}  // namespace denoise::report
