#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/extent.h"
#include "io/array_layout.h"
#include "io/nifti/header.h"

namespace denoise::io {

/// Maps the voxels of a NIfTI file to the slices that the DICOM reader returns for the same scan:
/// for an axial scan, the row index increases to the patient's left, the column index to the back
/// and the slice index to the head. The volumes of a 4D file are consecutive. Immutable.
class NiftiSlicing {
 public:
  /// `axis_order` overrides the inferred slice axis. Throws InputError, without a path, if the
  /// slices exceed kMaxImageSide.
  NiftiSlicing(const NiftiHeader& header, AxisOrder axis_order);

  [[nodiscard]] int64_t get_slice_count() const { return slice_axis_.length * volume_count_; }
  [[nodiscard]] Extent get_extent() const {
    return {static_cast<int>(row_axis_.length), static_cast<int>(column_axis_.length)};
  }

  /// Whether each slice is a contiguous range of voxels.
  [[nodiscard]] bool has_contiguous_slices() const;

  /// The distances, in voxels, between adjacent rows and columns. They can be negative.
  [[nodiscard]] int64_t get_row_stride() const { return row_axis_.get_signed_stride(); }
  [[nodiscard]] int64_t get_column_stride() const { return column_axis_.get_signed_stride(); }

  /// The index, in storage order, of the voxel in the first row and column of a slice.
  [[nodiscard]] int64_t locate_first_voxel(int64_t slice_index) const;

  /// The patient coordinates of that voxel for each slice, in mm.
  [[nodiscard]] std::vector<std::array<double, 3>> list_positions(const NiftiAffine& affine) const;

 private:
  struct Axis {
    int index = 0;  // 0 for i, 1 for j, 2 for k
    int64_t length = 1;
    int64_t stride = 1;
    bool is_reversed = false;

    [[nodiscard]] int64_t get_signed_stride() const { return is_reversed ? -stride : stride; }
  };

  /// (i, j, k) of the voxel of locate_first_voxel.
  [[nodiscard]] std::array<int64_t, 3> compute_first_coordinates(int64_t slice_index) const;

  Axis slice_axis_;
  Axis row_axis_;
  Axis column_axis_;
  int64_t volume_count_;
};

}  // namespace denoise::io
