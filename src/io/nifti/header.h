#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/bytes.h"
#include "io/element_type.h"

// NIfTI-1 and NIfTI-2 headers. InputErrors do not include the file's path. All functions are
// thread-safe.
namespace denoise::io {

/// The size of a NIfTI-2 header, which is the larger one.
inline constexpr Bytes kMaxNiftiHeaderBytes = 540;

/// A direction in the patient: 0 is left, 1 is posterior and 2 is superior, as in DICOM.
struct PatientDirection {
  int axis = 0;
  bool is_negative = false;
};

/// The mapping from voxel indices (i, j, k) to DICOM's patient coordinates.
struct NiftiAffine {
  std::array<std::array<double, 4>, 3> matrix{};  // in mm; the last column is the translation
  std::array<PatientDirection, 3> directions{};   // the nearest one for each voxel axis
};

struct NiftiHeader {
  std::array<int64_t, 3> shape{};  // i varies fastest
  int64_t volume_count = 1;        // the product of the further dimensions
  ElementType element_type;
  Bytes data_offset = 0;  // after the header and its extensions
  double slope = 1;       // value = slope * stored + intercept
  double intercept = 0;
  std::optional<NiftiAffine> affine;  // the sform, or else the qform
  std::optional<int> slice_axis;      // from `dim_info`
};

/// Whether the uncompressed `header_bytes` start a single-file NIfTI-1 or NIfTI-2 image.
bool has_nifti_magic(std::string_view header_bytes);

/// Throws InputError for a truncated or inconsistent header, and for complex or color voxels.
NiftiHeader parse_nifti_header(std::string_view header_bytes);

}  // namespace denoise::io
