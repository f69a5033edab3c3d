#include "report/chart.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <string_view>

#include "report/markup.h"

namespace denoise::report {
namespace {

// SVG coordinates, in pixels.
constexpr int kChartWidth = 400;
constexpr int kChartHeight = 300;
constexpr double kPlotLeft = 56;
constexpr double kPlotRight = kChartWidth - 20;
constexpr double kPlotTop = 56;
constexpr double kPlotBottom = kChartHeight - 48;
constexpr double kPlotPadding = 16;  // between the plot's edges and the first and last points
constexpr double kMinTickSpacing = 32;
constexpr double kLegendEntryWidth = 90;

constexpr size_t kMaxCircleCount = 30;  // longer series are drawn as a line only
constexpr size_t kMaxPointCount = 320;  // longer series are downsampled

std::string render_text(double x, double y, std::string_view text, std::string_view attributes) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes,
                     escape_html(text));
}

/// Returns 1, 2 or 5 times a power of ten, such that `range` spans at most five steps.
double compute_tick_step(double range) {
  const double min_step = range / 5;
  const double decade = std::pow(10, std::floor(std::log10(min_step)));
  for (const double factor : {1, 2, 5}) {
    if (min_step <= factor * decade) return factor * decade;
  }
  return 10 * decade;
}

/// Returns evenly spaced round values that cover [`min_value`, `max_value`].
std::vector<double> compute_linear_ticks(double min_value, double max_value) {
  const double range = std::max(max_value - min_value, std::abs(max_value) / 100);
  const double step = compute_tick_step(range > 0 ? range : 1);
  const double first_multiple = std::floor(min_value / step);
  std::vector<double> ticks;
  while (ticks.size() < 2 || ticks.back() < max_value) {
    ticks.push_back((first_multiple + static_cast<double>(ticks.size())) * step);
  }
  return ticks;
}

std::vector<double> compute_logarithmic_ticks(double min_value, double max_value) {
  const double min_exponent = std::log10(min_value);
  const double max_exponent = std::log10(max_value);
  if (max_exponent - min_exponent > 2) {
    std::vector<double> ticks = compute_linear_ticks(std::floor(min_exponent), max_exponent);
    std::erase_if(ticks, [](double exponent) { return exponent != std::round(exponent); });
    if (ticks.back() < max_exponent) ticks.push_back(ticks.back() + 1);
    for (double& tick : ticks) tick = std::pow(10, tick);
    return ticks;
  }
  constexpr std::array kFactors{1, 2, 5};
  const double decade = std::pow(10, std::floor(min_exponent));
  std::vector<double> ticks;
  for (size_t index = 0; ticks.size() < 2 || ticks.back() < max_value; ++index) {
    const size_t exponent = index / kFactors.size();
    const double tick = decade * kFactors.at(index % kFactors.size()) * std::pow(10, exponent);
    if (tick <= min_value) ticks.clear();
    ticks.push_back(tick);
  }
  return ticks;
}

/// A mapping from data values to an SVG coordinate.
struct Axis {
  double min_value;
  double max_value;
  bool is_logarithmic;
  double start_coordinate;
  double end_coordinate;

  [[nodiscard]] double to_coordinate(double value) const {
    if (min_value == max_value) return (start_coordinate + end_coordinate) / 2;
    const double fraction = is_logarithmic
                                ? std::log(value / min_value) / std::log(max_value / min_value)
                                : (value - min_value) / (max_value - min_value);
    return std::lerp(start_coordinate, end_coordinate, fraction);
  }
};

/// Keeps both endpoints and the minimum and maximum of each bucket, which preserves outliers.
std::vector<Point> downsample_points(const std::vector<Point>& points) {
  if (points.size() <= kMaxPointCount) return points;
  constexpr size_t kBucketCount = kMaxPointCount / 2;
  const auto get_bucket_begin = [&](size_t bucket_index) {
    return points.begin() +
           static_cast<ptrdiff_t>(1 + (points.size() - 2) * bucket_index / kBucketCount);
  };
  std::vector<Point> samples{points.front()};
  for (size_t bucket_index = 0; bucket_index < kBucketCount; ++bucket_index) {
    const auto [min_point, max_point] = std::ranges::minmax_element(
        get_bucket_begin(bucket_index), get_bucket_begin(bucket_index + 1), {}, &Point::y);
    samples.insert(samples.end(),
                   {*std::min(min_point, max_point), *std::max(min_point, max_point)});
  }
  samples.push_back(points.back());
  return samples;
}

std::string render_x_axis(const Chart& chart, const std::set<double>& x_values, const Axis& axis) {
  std::vector<double> ticks(x_values.begin(), x_values.end());
  if (chart.x_scale != Chart::XScale::kLogarithmic) {
    const bool is_integer = chart.x_scale == Chart::XScale::kInteger;
    ticks = compute_linear_ticks(axis.min_value, axis.max_value);
    if (is_integer) ticks.insert(ticks.begin(), axis.min_value);
    std::erase_if(ticks, [&](double tick) {
      return tick < axis.min_value || tick > axis.max_value ||
             (is_integer && tick != std::round(tick));
    });
  }
  std::string svg;
  double next_min_x = 0;
  for (const double tick : ticks) {
    const double x = axis.to_coordinate(tick);
    if (x < next_min_x) continue;
    svg += render_text(x, kPlotBottom + 18, fmt::format("{:g}", tick), "text-anchor='middle'");
    next_min_x = x + kMinTickSpacing;
  }
  return svg + render_text((kPlotLeft + kPlotRight) / 2, kPlotBottom + 38, chart.x_label,
                           "text-anchor='middle'");
}

std::string render_y_axis(const std::vector<double>& ticks, const Axis& axis) {
  std::string svg;
  for (const double tick : ticks) {
    const double y = axis.to_coordinate(tick);
    const std::string label =
        axis.is_logarithmic ? fmt::format("{:.0e}", tick) : fmt::format("{:g}", tick);
    svg += fmt::format("<path d='M{} {:.1f}H{}' stroke='#ddd'/>\n", kPlotLeft, y, kPlotRight);
    svg += render_text(kPlotLeft - 8, y + 4, label, "text-anchor='end'");
  }
  return svg;
}

std::string render_marker(const Marker& marker, const Axis& x_axis) {
  const double x = x_axis.to_coordinate(marker.x);
  const std::string color = get_palette_color(marker.color_index);
  return fmt::format(
             "<path class='marker' d='M{:.1f} {}V{}' stroke='{}' stroke-dasharray='2 3'/>\n", x,
             kPlotTop - 4, kPlotBottom, color) +
         render_text(x, kPlotTop - 8, marker.label,
                     fmt::format("text-anchor='middle' fill='{}'", color));
}

std::string render_series(const Series& series, const Axis& x_axis, const Axis& y_axis) {
  const std::string color = get_palette_color(series.color_index);
  std::string circles;
  std::string vertices;
  for (const Point point : series.points) {
    const double x = x_axis.to_coordinate(point.x);
    const double y = y_axis.to_coordinate(point.y);
    vertices += fmt::format("{:.1f},{:.1f} ", x, y);
    if (series.points.size() > kMaxCircleCount) continue;
    circles += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='3' fill='{}'/>\n", x, y, color);
  }
  return circles + fmt::format(
                       "<polyline points='{}' fill='none' stroke='{}' stroke-width='2' "
                       "stroke-linejoin='round' stroke-dasharray='{}'/>\n",
                       vertices, color, series.is_dashed ? "6 5" : "none");
}

std::string render_chart(Chart chart) {
  const bool is_logarithmic = chart.y_scale == Chart::YScale::kLogarithmic;
  std::set<double> x_values;
  std::set<double> y_values;
  for (Series& series : chart.series) {
    std::erase_if(series.points, [is_logarithmic](Point point) {
      return !std::isfinite(point.y) || (is_logarithmic && point.y <= 0);
    });
    series.points = downsample_points(series.points);
    for (const Point point : series.points) {
      x_values.insert(point.x);
      y_values.insert(point.y);
    }
  }
  std::string svg = render_text(kPlotLeft, 16, chart.title, "font-weight='bold'");
  if (x_values.empty()) return svg + render_text(kPlotLeft, kPlotTop, "no data", "");

  const double min_y = chart.y_scale == Chart::YScale::kLinearFromZero ? 0 : *y_values.begin();
  const double max_y = *y_values.rbegin();
  const std::vector<double> y_ticks =
      is_logarithmic ? compute_logarithmic_ticks(min_y, max_y) : compute_linear_ticks(min_y, max_y);
  const Axis y_axis{y_ticks.front(), y_ticks.back(), is_logarithmic, kPlotBottom, kPlotTop};
  const Axis x_axis{*x_values.begin(), *x_values.rbegin(),
                    chart.x_scale == Chart::XScale::kLogarithmic, kPlotLeft + kPlotPadding,
                    kPlotRight - kPlotPadding};
  svg += render_y_axis(y_ticks, y_axis);
  svg += render_x_axis(chart, x_values, x_axis);
  for (const Marker& marker : chart.markers) svg += render_marker(marker, x_axis);

  double legend_x = kPlotLeft;
  for (const Series& series : chart.series) {
    svg += render_series(series, x_axis, y_axis);
    if (series.name.empty()) continue;
    svg += render_text(legend_x, 33, series.name,
                       fmt::format("fill='{}'", get_palette_color(series.color_index)));
    legend_x += kLegendEntryWidth;
  }
  return svg;
}

}  // namespace

std::string get_palette_color(int color_index) {
  constexpr std::array kPalette{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"};
  if (color_index < std::ssize(kPalette)) return kPalette.at(color_index);
  constexpr int kGoldenAngleDegrees = 137;  // separates the hues of adjacent indices
  return fmt::format("hsl({},55%,{}%)", (color_index * kGoldenAngleDegrees + 170) % 360,
                     30 + color_index % 3 * 12);
}

std::string render_svg(const std::vector<Chart>& charts) {
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='13'>\n<rect width='100%' height='100%' fill='white'/>\n",
      kChartWidth * charts.size(), kChartHeight);
  for (size_t index = 0; index < charts.size(); ++index) {
    svg += fmt::format("<g transform='translate({})'>\n{}</g>\n", kChartWidth * index,
                       render_chart(charts[index]));
  }
  return svg + "</svg>\n";
}

}  // namespace denoise::report
