#include "report/image_grid.h"

#include <algorithm>
#include <opencv2/core.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "ct/geometry.h"
#include "platform/files.h"
#include "training/footprint.h"

namespace denoise::report {
namespace {

constexpr int kCaptionHeight = 28;  // pixels
constexpr double kMaxGrayLevel = 255;

/// The pixel values that map to black and to white.
struct DisplayRange {
  double black_value;
  double white_value;
};

/// Returns one range per row of the grid.
std::vector<DisplayRange> list_display_ranges(const std::vector<Panel>& panels,
                                              bool is_hounsfield) {
  if (!is_hounsfield) {
    const auto [min_value, max_value] = std::ranges::minmax(panels.back().pixels);
    return {{min_value, max_value}};
  }
  std::vector<DisplayRange> ranges;
  ranges.reserve(kDisplayWindows.size());
  for (const DisplayWindow& window : kDisplayWindows) {
    ranges.push_back({ct::normalize_hu(window.level_hu - window.width_hu / 2),
                      ct::normalize_hu(window.level_hu + window.width_hu / 2)});
  }
  return ranges;
}

/// Returns the displayed channels, interleaved in OpenCV's order.
cv::Mat interleave_channels(const std::vector<float>& pixels, Extent extent) {
  const cv::Mat rows = cv::Mat(pixels).reshape(1, static_cast<int>(pixels.size() / extent.width));
  std::vector<cv::Mat> channels(training::count_preview_channels(rows.rows / extent.height));
  for (int channel = 0; channel < std::ssize(channels); ++channel) {
    channels.rbegin()[channel] =
        rows.rowRange(channel * extent.height, (channel + 1) * extent.height);
  }
  if (channels.size() == 1) return channels.front();
  cv::Mat image;
  cv::merge(channels, image);
  return image;
}

cv::Mat render_column(const Panel& panel, Extent extent, const std::vector<DisplayRange>& ranges,
                      bool should_transpose) {
  const cv::Mat source = interleave_channels(panel.pixels, extent);
  const cv::Mat image = should_transpose ? cv::Mat(source.t()) : source;
  cv::Mat column = cv::Mat::zeros(kCaptionHeight, image.cols, CV_8UC(image.channels()));
  cv::putText(column, panel.caption, {8, kCaptionHeight - 9}, cv::FONT_HERSHEY_SIMPLEX, 0.55,
              cv::Scalar::all(kMaxGrayLevel), 1, cv::LINE_AA);
  for (const auto& [black_value, white_value] : ranges) {
    const double gain = kMaxGrayLevel / (white_value - black_value);
    cv::Mat gray_levels;
    image.convertTo(gray_levels, CV_8U, gain, -gain * black_value);
    column.push_back(gray_levels);
  }
  return column;
}

}  // namespace

bool is_ct_scale(const std::string& resolved_values) {
  return resolved_values == "hu" || resolved_values == "0..1";
}

PngImage render_image_grid(const std::vector<Panel>& panels, Extent extent, bool is_hounsfield) {
  const std::vector<DisplayRange> ranges = list_display_ranges(panels, is_hounsfield);
  std::vector<cv::Mat> columns;
  columns.reserve(panels.size());
  for (const Panel& panel : panels) {
    columns.push_back(render_column(panel, extent, ranges, /*should_transpose=*/is_hounsfield));
  }
  cv::Mat grid;
  cv::hconcat(columns, grid);
  std::vector<unsigned char> png;
  cv::imencode(".png", grid, png);
  return {{grid.rows, grid.cols}, {png.begin(), png.end()}, grid.channels()};
}

void write_image_grid(const std::filesystem::path& path, const std::vector<Panel>& panels,
                      Extent extent, bool is_hounsfield) {
  platform::write_file_atomically(path, render_image_grid(panels, extent, is_hounsfield).data);
}

}  // namespace denoise::report
