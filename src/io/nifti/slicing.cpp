#include "io/nifti/slicing.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"

namespace denoise::io {
namespace {

constexpr int kSuperiorAxis = 2;

/// The only axis whose value differs from those of the other two.
template <typename T>
std::optional<int> find_distinct_axis(const std::array<T, 3>& values) {
  const auto is_equal = [&values](int first_axis, int second_axis) {
    return std::abs(values[first_axis % 3] - values[second_axis % 3]) <=
           1e-4 * static_cast<double>(values[first_axis % 3]);
  };
  for (int axis = 0; axis < 3; ++axis) {
    if (is_equal(axis + 1, axis + 2) && !is_equal(axis, axis + 1)) return axis;
  }
  return std::nullopt;
}

int infer_slice_axis(const NiftiHeader& header) {
  for (int axis = 2; axis >= 0; --axis) {
    if (header.shape[axis] == 1) return axis;
  }
  if (header.slice_axis) return *header.slice_axis;
  std::array<double, 3> spacings{1, 1, 1};
  bool has_translation = false;
  int superior_axis = 2;
  for (int axis = 0; header.affine && axis < 3; ++axis) {
    const auto& matrix = header.affine->matrix;
    spacings[axis] = std::hypot(matrix[0][axis], matrix[1][axis], matrix[2][axis]);
    has_translation |= matrix[axis][3] != 0;
    if (header.affine->directions[axis].axis == kSuperiorAxis) superior_axis = axis;
  }
  // A scanner's pixels are square.
  if (const std::optional<int> axis = find_distinct_axis(spacings)) return *axis;
  // An array that was saved with the identity as its affine can be N x H x W.
  const bool is_placeholder = !has_translation && spacings == std::array<double, 3>{1, 1, 1};
  return is_placeholder && find_distinct_axis(header.shape) == 0 ? 0 : superior_axis;
}

}  // namespace

NiftiSlicing::NiftiSlicing(const NiftiHeader& header, AxisOrder axis_order)
    : volume_count_(header.volume_count) {
  const auto create_axis = [&header](int index) {
    Axis axis{index, header.shape[index]};
    for (int faster_index = 0; faster_index < index; ++faster_index) {
      axis.stride *= header.shape[faster_index];
    }
    return axis;
  };
  const int slice_axis_index = axis_order == AxisOrder::kAuto
                                   ? infer_slice_axis(header)
                                   : (axis_order == AxisOrder::kSlicesFirst ? 0 : 2);
  slice_axis_ = create_axis(slice_axis_index);
  row_axis_ = create_axis(slice_axis_index == 0 ? 1 : 0);
  column_axis_ = create_axis(slice_axis_index == 2 ? 1 : 2);
  if (std::max(row_axis_.length, column_axis_.length) > kMaxImageSide) {
    throw InputError("the slices are {} x {} pixels, expected a height and width of at most {}",
                     row_axis_.length, column_axis_.length, kMaxImageSide);
  }
  if (!header.affine) return;

  const auto get_direction = [&header](const Axis& axis) {
    return header.affine->directions[axis.index];
  };
  if (get_direction(row_axis_).axis > get_direction(column_axis_).axis) {
    std::swap(row_axis_, column_axis_);
  }
  row_axis_.is_reversed = get_direction(row_axis_).is_negative;
  // Coronal and sagittal images run from head to foot.
  const PatientDirection column_direction = get_direction(column_axis_);
  column_axis_.is_reversed =
      column_direction.is_negative != (column_direction.axis == kSuperiorAxis);
  // The slices are sorted along their normal, which points right for sagittal images.
  const PatientDirection slice_direction = get_direction(slice_axis_);
  slice_axis_.is_reversed = slice_direction.is_negative != (slice_direction.axis == 0);
}

bool NiftiSlicing::has_contiguous_slices() const {
  return slice_axis_.index == 2 || slice_axis_.length == 1;
}

std::array<int64_t, 3> NiftiSlicing::compute_first_coordinates(int64_t slice_index) const {
  std::array<int64_t, 3> coordinates{};
  coordinates[slice_axis_.index] = slice_index % slice_axis_.length;
  for (const Axis& axis : {slice_axis_, row_axis_, column_axis_}) {
    if (axis.is_reversed) coordinates[axis.index] = axis.length - 1 - coordinates[axis.index];
  }
  return coordinates;
}

int64_t NiftiSlicing::locate_first_voxel(int64_t slice_index) const {
  const std::array<int64_t, 3> coordinates = compute_first_coordinates(slice_index);
  const int64_t volume_index = slice_index / slice_axis_.length;
  int64_t voxel_index = volume_index * slice_axis_.length * get_extent().get_pixel_count();
  for (const Axis& axis : {slice_axis_, row_axis_, column_axis_}) {
    voxel_index += coordinates[axis.index] * axis.stride;
  }
  return voxel_index;
}

std::vector<std::array<double, 3>> NiftiSlicing::list_positions(const NiftiAffine& affine) const {
  std::vector<std::array<double, 3>> positions(get_slice_count());
  for (int64_t slice_index = 0; slice_index < get_slice_count(); ++slice_index) {
    const auto [i, j, k] = compute_first_coordinates(slice_index);
    for (int axis = 0; axis < 3; ++axis) {
      const std::array<double, 4>& row = affine.matrix[axis];
      positions[slice_index][axis] = row[0] * static_cast<double>(i) +
                                     row[1] * static_cast<double>(j) +
                                     row[2] * static_cast<double>(k) + row[3];
    }
  }
  return positions;
}

}  // namespace denoise::io
