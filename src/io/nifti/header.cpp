#include "io/nifti/header.h"

#include <nifti1_io.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "io/parsing.h"

namespace denoise::io {
namespace {

constexpr std::string_view kNifti1Magic("n+1\0", 4);
constexpr std::string_view kNifti2Magic("n+2\0\r\n\x1a\n", 8);
constexpr Bytes kNifti1HeaderBytes = sizeof(nifti_1_header);
constexpr Bytes kNifti2MagicOffset = 4;
constexpr Bytes kExtensionFlagBytes = 4;

/// A header of either version in host byte order.
struct NiftiFields {
  nifti_1_header common{};  // without the fields below, which NIfTI-2 widens
  std::array<int64_t, 8> dimensions{};
  double data_offset = 0;
  double slope = 0;
  double intercept = 0;
};

bool has_bytes_at(std::string_view bytes, size_t offset, std::string_view expected_bytes) {
  return offset < bytes.size() && bytes.substr(offset).starts_with(expected_bytes);
}

NiftiFields read_nifti1_fields(std::string_view bytes, bool is_big_endian) {
  NiftiFields fields;
  nifti_1_header& header = fields.common;
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (is_big_endian) swap_nifti_header(&header, /*is_nifti=*/1);
  std::ranges::copy(header.dim, fields.dimensions.begin());
  fields.data_offset = header.vox_offset;
  fields.slope = header.scl_slope;
  fields.intercept = header.scl_inter;
  return fields;
}

/// conda-forge packages only the NIfTI-1 part of nifti_clib, so this converts the fields to its
/// struct. The offsets are those of nifti2.h.
NiftiFields read_nifti2_fields(std::string_view bytes, bool is_big_endian) {
  const auto read_integer = [&](size_t offset, int byte_count) {
    return ByteCursor(bytes.substr(offset), is_big_endian).read_integer(byte_count);
  };
  const auto read_double = [&](size_t offset) {
    return std::bit_cast<double>(read_integer(offset, 8));
  };
  const auto read_floats = [&](size_t offset, std::span<float> values) {
    convert_elements({NumberKind::kFloat, 8, is_big_endian},
                     std::as_bytes(std::span(bytes)).data() + offset, 8, values);
  };
  NiftiFields fields;
  nifti_1_header& header = fields.common;
  header.datatype = static_cast<int16_t>(read_integer(12, 2));
  for (size_t index = 0; index < fields.dimensions.size(); ++index) {
    fields.dimensions[index] = read_integer(16 + 8 * index, 8);
  }
  read_floats(104, header.pixdim);
  fields.data_offset = static_cast<double>(read_integer(168, 8));
  fields.slope = read_double(176);
  fields.intercept = read_double(184);
  header.qform_code = static_cast<int16_t>(read_integer(344, 4));
  header.sform_code = static_cast<int16_t>(read_integer(348, 4));
  size_t quaternion_offset = 352;
  for (float* field : {&header.quatern_b, &header.quatern_c, &header.quatern_d, &header.qoffset_x,
                       &header.qoffset_y, &header.qoffset_z}) {
    read_floats(quaternion_offset, {field, 1});
    quaternion_offset += 8;
  }
  read_floats(400, header.srow_x);
  read_floats(432, header.srow_y);
  read_floats(464, header.srow_z);
  header.xyzt_units = static_cast<char>(read_integer(500, 4));
  header.dim_info = bytes[524];
  return fields;
}

ElementType get_nifti_element_type(int datatype, bool is_big_endian) {
  ElementType type{.is_big_endian = is_big_endian};
  switch (datatype) {
    case DT_INT8:
    case DT_INT16:
    case DT_INT32:
    case DT_INT64:
      type.kind = NumberKind::kSigned;
      break;
    case DT_UINT8:
    case DT_UINT16:
    case DT_UINT32:
    case DT_UINT64:
      type.kind = NumberKind::kUnsigned;
      break;
    case DT_FLOAT32:
    case DT_FLOAT64:
      break;
    default:
      throw InputError("`datatype` is {} ({}), expected an integer type, FLOAT32 or FLOAT64",
                       datatype, nifti_datatype_string(datatype));
  }
  nifti_datatype_sizes(datatype, &type.size_bytes, nullptr);
  return type;
}

std::optional<NiftiAffine> compute_nifti_affine(const nifti_1_header& header) {
  mat44 matrix{};
  if (header.sform_code > 0) {
    std::ranges::copy(header.srow_x, matrix.m[0]);
    std::ranges::copy(header.srow_y, matrix.m[1]);
    std::ranges::copy(header.srow_z, matrix.m[2]);
  } else if (header.qform_code > 0) {
    matrix = nifti_quatern_to_mat44(header.quatern_b, header.quatern_c, header.quatern_d,
                                    header.qoffset_x, header.qoffset_y, header.qoffset_z,
                                    header.pixdim[1], header.pixdim[2], header.pixdim[3],
                                    header.pixdim[0] < 0 ? -1 : 1);
  }
  const int unit = XYZT_TO_SPACE(header.xyzt_units);
  const double mm_per_unit =
      unit == NIFTI_UNITS_METER ? 1e3 : (unit == NIFTI_UNITS_MICRON ? 1e-3 : 1);
  NiftiAffine affine;
  for (int row = 0; row < 3; ++row) {
    for (int column = 0; column < 4; ++column) {
      const double element = matrix.m[row][column];
      check_format(std::isfinite(element), "the affine contains {}, expected finite numbers",
                   element);
      // NIfTI's x and y point right and anterior.
      affine.matrix[row][column] = (row < 2 ? -mm_per_unit : mm_per_unit) * element;
    }
  }
  std::array<int, 3> codes{};
  nifti_mat44_to_orientation(matrix, codes.data(), &codes[1], &codes[2]);
  for (int axis = 0; axis < 3; ++axis) {
    const int code = codes[axis];
    if (code == 0) return std::nullopt;  // the matrix is absent or singular
    affine.directions[axis] = {(code - NIFTI_L2R) / 2,
                               code == NIFTI_L2R || code == NIFTI_P2A || code == NIFTI_S2I};
  }
  return affine;
}

}  // namespace

bool has_nifti_magic(std::string_view header_bytes) {
  return has_bytes_at(header_bytes, offsetof(nifti_1_header, magic), kNifti1Magic) ||
         has_bytes_at(header_bytes, kNifti2MagicOffset, kNifti2Magic);
}

NiftiHeader parse_nifti_header(std::string_view header_bytes) {
  const bool is_version_2 = has_bytes_at(header_bytes, kNifti2MagicOffset, kNifti2Magic);
  const Bytes size_bytes = is_version_2 ? kMaxNiftiHeaderBytes : kNifti1HeaderBytes;
  const std::string_view bytes = ByteCursor(header_bytes).read_bytes(size_bytes);
  const bool is_big_endian = bytes[0] == 0;
  const int64_t declared_bytes = ByteCursor(bytes, is_big_endian).read_integer(4);
  check_format(declared_bytes == size_bytes, "`sizeof_hdr` is {}, expected {}", declared_bytes,
               size_bytes);
  const NiftiFields fields = is_version_2 ? read_nifti2_fields(bytes, is_big_endian)
                                          : read_nifti1_fields(bytes, is_big_endian);

  NiftiHeader header;
  const int64_t axis_count = fields.dimensions[0];
  check_format(axis_count >= 2 && axis_count <= 7, "`dim[0]` is {}, expected 2 to 7", axis_count);
  header.shape.fill(1);
  for (int axis = 0; axis < axis_count; ++axis) {
    const int64_t length = fields.dimensions[axis + 1];
    check_format(length >= 1, "`dim[{}]` is {}, expected at least 1", axis + 1, length);
    if (axis < 3) {
      header.shape[axis] = length;
    } else {
      header.volume_count = compute_checked_offset(0, header.volume_count, length);
    }
  }
  header.element_type = get_nifti_element_type(fields.common.datatype, is_big_endian);

  // The standard treats a lower offset, which some writers store, as the minimum.
  check_format(fields.data_offset >= 0 && fields.data_offset < 0x1p31,
               "`vox_offset` is {}, expected 0 to 2^31 - 1", fields.data_offset);
  header.data_offset =
      std::max(static_cast<Bytes>(fields.data_offset), size_bytes + kExtensionFlagBytes);
  if (std::isfinite(fields.slope) && fields.slope != 0) {
    check_format(std::isfinite(fields.intercept), "`scl_inter` is {}, expected a finite number",
                 fields.intercept);
    header.slope = fields.slope;
    header.intercept = fields.intercept;
  }
  header.affine = compute_nifti_affine(fields.common);
  if (const int slice_dimension = DIM_INFO_TO_SLICE_DIM(fields.common.dim_info);
      slice_dimension > 0) {
    header.slice_axis = slice_dimension - 1;
  }
  return header;
}

}  // namespace denoise::io
