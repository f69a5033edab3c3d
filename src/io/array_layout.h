#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/extent.h"

// Maps an N-dimensional array of any format to slices: member selection and axis order.
// Errors are InputErrors without the file's path. All functions are thread-safe.
namespace denoise::io {

using Shape = std::vector<int64_t>;

/// The position of a volume's slice axis: the `:NHW` or `:HWN` suffix of a path.
enum class AxisOrder : uint8_t { kAuto, kSlicesFirst, kSlicesLast };

/// The parsed suffix of an input path: "low", "HWN" or "low:HWN".
struct ArraySelector {
  std::string name;
  AxisOrder axis_order = AxisOrder::kAuto;
  int channel_count = 1;  // that each slice must have
};

ArraySelector parse_selector(const std::string& text, int channel_count = 1);

/// The order of the stored elements, which is evidence for the position of the slice axis.
enum class MemoryOrder : uint8_t {
  kRowMajor,
  kColumnMajor,  // in a format that defaults to row-major, such as NumPy's fortran_order
  kMatlab,       // column-major by convention, so the slice axis is last by default
};

/// The slice, row, column and channel axes of an array. Every other axis has length 1.
struct ArrayLayout {
  Shape shape;
  std::optional<int> slice_axis;  // absent for a single image
  int row_axis = 0;
  int column_axis = 1;
  std::optional<int> channel_axis{};  // absent for grayscale slices

  [[nodiscard]] int64_t get_slice_count() const { return slice_axis ? shape[*slice_axis] : 1; }
  [[nodiscard]] int get_channel_count() const {
    return channel_axis ? static_cast<int>(shape[*channel_axis]) : 1;
  }
  [[nodiscard]] Extent get_extent() const {
    return {static_cast<int>(shape[row_axis]), static_cast<int>(shape[column_axis])};
  }

  /// True for H x W x N, where row-major storage interleaves the slices.
  [[nodiscard]] bool has_slices_last() const { return slice_axis && *slice_axis > column_axis; }

  [[nodiscard]] bool has_channels_last() const {
    return channel_axis && *channel_axis > column_axis;
  }

  /// This layout with other axis lengths. It is N x C x H x W if it lacks a required channel axis.
  [[nodiscard]] ArrayLayout resize(int64_t slice_count, int channel_count, Extent extent) const;

  /// One value per axis, such as a hyperslab's start. The remaining axes get `default_value`.
  [[nodiscard]] Shape make_coordinates(int64_t slice_index, int64_t row_index, int64_t column_index,
                                       int64_t default_value) const;
};

/// Whether `shape` has 2 to 5 axes, of which at most 3 have a length other than 1; at most 4 if
/// `channel_count` exceeds 1.
bool is_stack_shape(const Shape& shape, int channel_count = 1);

/// The minimum height and width of an array that is selected automatically: the SSIM window size.
inline constexpr int64_t kMinAutoSelectedAxisLength = 7;

/// Whether at least two axes have a length of kMinAutoSelectedAxisLength or more. This excludes
/// coordinate lists and MATLAB's scalars and strings, which also have two axes.
bool is_image_sized(const Shape& shape);

/// Assigns the axes. Throws if `shape` is not that of grayscale slices, exceeds the size limits,
/// or is ambiguous while `axis_order` is kAuto.
ArrayLayout resolve_layout(const Shape& shape, AxisOrder axis_order,
                           MemoryOrder memory_order = MemoryOrder::kRowMajor);

/// Like the overload above for `selector.channel_count` channels. Several channels are the first or
/// the last axis of each slice: [N x] C x H x W or [N x] H x W x C.
ArrayLayout resolve_layout(const Shape& shape, const ArraySelector& selector,
                           MemoryOrder memory_order = MemoryOrder::kRowMajor);

/// Selects from `names`, the arrays of a file that contain slices: `requested_name` if it is not
/// empty, else `data`, else the only name. Otherwise throws and lists `names`. `member_kind` is
/// the format's term for an array, such as "tensor".
std::string select_member(const std::vector<std::string>& names, const std::string& requested_name,
                          std::string_view member_kind);

}  // namespace denoise::io
