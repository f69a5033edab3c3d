#include "io/array_layout.h"

#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "core/error.h"
#include "core/format.h"

namespace denoise::io {
namespace {

/// Axis inference assumes that a shorter axis indexes slices or channels, not pixels.
constexpr int64_t kMinSpatialAxisLength = 16;

double compute_aspect_ratio(int64_t height, int64_t width) {
  return static_cast<double>(std::max(height, width)) /
         static_cast<double>(std::max<int64_t>(1, std::min(height, width)));
}

/// Counts the indications that a volume with the given axis lengths is H x W x N.
int count_slices_last_evidence(int64_t first_length, int64_t second_length, int64_t third_length,
                               bool is_column_major) {
  const int64_t min_spatial_length = std::min(first_length, second_length);
  const bool is_square_nhw = second_length == third_length && first_length != second_length;
  const double max_aspect_ratio = std::max(2.0, compute_aspect_ratio(second_length, third_length));
  if (min_spatial_length < kMinSpatialAxisLength || is_square_nhw ||
      compute_aspect_ratio(first_length, second_length) > max_aspect_ratio) {
    return 0;
  }
  const bool is_square_hwn = first_length == second_length && second_length != third_length;
  return int{is_square_hwn} + int{2 * third_length < min_spatial_length} + int{is_column_major};
}

/// `axes` are the three axes of `shape` that form the volume. N x H x W is the default, two or more
/// indications select H x W x N, and exactly one is ambiguous.
AxisOrder infer_axis_order(const Shape& shape, std::vector<int> axes, MemoryOrder memory_order) {
  const bool is_matlab = memory_order == MemoryOrder::kMatlab;
  const int64_t channel_count = shape[axes[2]];
  const bool may_be_color = (channel_count == 3 || channel_count == 4) &&
                            std::min(shape[axes[0]], shape[axes[1]]) >= kMinSpatialAxisLength;
  if (may_be_color) {
    throw InputError(
        "the shape ({}) indicates a color image with {} channels, expected 1; convert it, set "
        "`model.input_channel_count`, or add `:HWN` to the path if axis {} is the slice axis",
        fmt::join(shape, ", "), channel_count, axes[2]);
  }
  // With its axes reversed, a MATLAB array is a row-major array with the same memory layout.
  std::vector<int> ordered_axes = axes;
  if (is_matlab) std::ranges::reverse(ordered_axes);
  const int evidence_count =
      count_slices_last_evidence(shape[ordered_axes[0]], shape[ordered_axes[1]],
                                 shape[ordered_axes[2]], memory_order == MemoryOrder::kColumnMajor);
  if (evidence_count == 1) {
    throw InputError(
        "the slice axis of the shape ({0}) is ambiguous; add `:NHW` to the path for {1} slices of "
        "{2} x {3} along axis {4}, or `:HWN` for {3} slices of {1} x {2} along axis {5}",
        fmt::join(shape, ", "), shape[axes[0]], shape[axes[1]], shape[axes[2]], axes[0], axes[2]);
  }
  return (evidence_count > 1) == is_matlab ? AxisOrder::kSlicesFirst : AxisOrder::kSlicesLast;
}

/// The two or three axes that remain without the channel and batch axes of length 1.
std::vector<int> squeeze_axes(const Shape& shape) {
  std::vector<int> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  for (int axis = axes.back(); axis >= 0 && axes.size() > 3; --axis) {
    if (shape[axis] == 1) std::erase(axes, axis);
  }
  if (axes.size() == 3 && shape[axes[2]] == 1) axes.pop_back();
  if (shape.size() > 3 && axes.size() == 3 && shape[axes[1]] == 1) axes.erase(axes.begin() + 1);
  return axes;
}

ArrayLayout assign_axes(const Shape& shape, AxisOrder axis_order, MemoryOrder memory_order) {
  if (shape.size() == 4 && shape[1] == 1) return {shape, 0, 2, 3};  // NCHW
  const std::vector<int> axes = squeeze_axes(shape);
  if (axes.size() == 2) return {shape, std::nullopt, axes[0], axes[1]};
  if (axis_order == AxisOrder::kAuto) {
    axis_order =
        shape[axes[0]] == 1 ? AxisOrder::kSlicesFirst : infer_axis_order(shape, axes, memory_order);
  }
  if (axis_order == AxisOrder::kSlicesFirst) return {shape, axes[0], axes[1], axes[2]};
  return {shape, axes[2], axes[0], axes[1]};
}

/// The channel count that `shape` most likely has, for error messages.
int64_t infer_channel_count(const Shape& shape) {
  return shape.size() == 4 ? std::min(shape[1], shape[3]) : 1;
}

ArrayLayout assign_channel_axes(const Shape& shape, int channel_count) {
  if (shape.size() == 3 || shape.size() == 4) {
    const int axis = static_cast<int>(shape.size()) - 3;  // the first axis of a slice
    const std::optional<int> slice_axis = axis > 0 ? std::optional(0) : std::nullopt;
    if (shape[axis] == channel_count) return {shape, slice_axis, axis + 1, axis + 2, axis};
    if (shape.back() == channel_count) return {shape, slice_axis, axis, axis + 1, axis + 2};
  }
  throw InputError(
      "the shape ({0}) has {1}, but the model requires {2}; expected N x {2} x H x W or "
      "N x H x W x {2}, where N is optional",
      fmt::join(shape, ", "), format_count(infer_channel_count(shape), "channel"), channel_count);
}

}  // namespace

ArraySelector parse_selector(const std::string& text, int channel_count) {
  const size_t colon_index = text.rfind(':');
  const std::string suffix = colon_index == std::string::npos ? text : text.substr(colon_index + 1);
  if (suffix != "NHW" && suffix != "HWN") return {text, AxisOrder::kAuto, channel_count};
  return {colon_index == std::string::npos ? "" : text.substr(0, colon_index),
          suffix == "NHW" ? AxisOrder::kSlicesFirst : AxisOrder::kSlicesLast, channel_count};
}

Shape ArrayLayout::make_coordinates(int64_t slice_index, int64_t row_index, int64_t column_index,
                                    int64_t default_value) const {
  Shape coordinates(shape.size(), default_value);
  if (slice_axis) coordinates[*slice_axis] = slice_index;
  coordinates[row_axis] = row_index;
  coordinates[column_axis] = column_index;
  return coordinates;
}

ArrayLayout ArrayLayout::resize(int64_t slice_count, int channel_count, Extent extent) const {
  ArrayLayout layout =
      channel_axis || channel_count == 1 ? *this : ArrayLayout{Shape(4), 0, 2, 3, 1};
  layout.shape = layout.make_coordinates(slice_count, extent.height, extent.width, 1);
  if (layout.channel_axis) layout.shape[*layout.channel_axis] = channel_count;
  return layout;
}

bool is_stack_shape(const Shape& shape, int channel_count) {
  return shape.size() >= 2 && shape.size() <= 5 &&
         std::ssize(shape) - std::ranges::count(shape, 1) <= (channel_count > 1 ? 4 : 3);
}

bool is_image_sized(const Shape& shape) {
  const auto is_spatial = [](int64_t length) { return length >= kMinAutoSelectedAxisLength; };
  return std::ranges::count_if(shape, is_spatial) >= 2;
}

ArrayLayout resolve_layout(const Shape& shape, AxisOrder axis_order, MemoryOrder memory_order) {
  return resolve_layout(shape, ArraySelector{{}, axis_order}, memory_order);
}

ArrayLayout resolve_layout(const Shape& shape, const ArraySelector& selector,
                           MemoryOrder memory_order) {
  const auto make_error = [&shape](const std::string& expectation) {
    return InputError("the shape is ({}), expected {}", fmt::join(shape, ", "), expectation);
  };
  if (selector.channel_count == 1 && !is_stack_shape(shape)) {
    throw make_error(fmt::format(
        "grayscale slices as H x W, N x H x W or H x W x N, with other axes of length 1{}",
        shape.size() == 4
            ? fmt::format("; for {} channels instead of 1, set `model.input_channel_count`",
                          infer_channel_count(shape))
            : ""));
  }

  if (std::ranges::any_of(shape, [](int64_t length) { return length < 0 || length > INT32_MAX; })) {
    throw make_error("axis lengths from 0 to 2^31 - 1");
  }
  ArrayLayout layout = selector.channel_count > 1
                           ? assign_channel_axes(shape, selector.channel_count)
                           : assign_axes(shape, selector.axis_order, memory_order);
  const auto [height, width] = layout.get_extent();
  if (std::min(height, width) < 1 || std::max(height, width) > kMaxImageSide) {
    throw make_error(fmt::format("a height and width from 1 to {} pixels", kMaxImageSide));
  }
  return layout;
}

std::string select_member(const std::vector<std::string>& names, const std::string& requested_name,
                          std::string_view member_kind) {
  const auto has_name = [&names](const std::string& name) {
    return std::ranges::count(names, name) > 0;
  };
  if (has_name(requested_name)) return requested_name;
  if (requested_name.empty() && has_name("data")) return "data";
  if (requested_name.empty() && names.size() == 1) return names.front();
  if (names.empty() && !requested_name.empty()) {
    throw InputError("found no {} `{}`", member_kind, requested_name);
  }
  if (names.empty()) {
    throw InputError("found no numeric {} of the shape H x W, N x H x W or H x W x N", member_kind);
  }
  constexpr size_t kMaxListedCount = 8;
  const auto listed_names = std::span(names).first(std::min(kMaxListedCount, names.size()));
  const std::string formatted_names = fmt::format(
      "`{}`{}", fmt::join(listed_names, "`, `"), names.size() > kMaxListedCount ? " and more" : "");
  if (!requested_name.empty()) {
    throw InputError("found no {} `{}`; the file has {}", member_kind, requested_name,
                     formatted_names);
  }
  throw InputError("found {} {}s: {}; select one by adding `:{}` to the path", names.size(),
                   member_kind, formatted_names, names.front());
}

}  // namespace denoise::io
