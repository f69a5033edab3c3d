#include "io/image/tiff_pixel_format.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"
#include "io/array_layout.h"

namespace denoise::io {
namespace {

SampleType read_tiff_sample_type(const TiffFile& file) {
  using enum NumberKind;
  const int bit_depth = file.get_tag<uint16_t>(TIFFTAG_BITSPERSAMPLE);
  const int sample_format = file.get_tag<uint16_t>(TIFFTAG_SAMPLEFORMAT);
  const bool is_float = sample_format == SAMPLEFORMAT_IEEEFP;
  if (sample_format > SAMPLEFORMAT_VOID || bit_depth < 1 || bit_depth > 64 ||
      (is_float && bit_depth != 16 && bit_depth != 32 && bit_depth != 64)) {
    throw InputError(
        "SampleFormat {} with BitsPerSample {} is not supported, expected integers of 1 to 64 bits "
        "or floats of 16, 32 or 64 bits",
        sample_format, bit_depth);
  }
  const NumberKind integer_kind = sample_format == SAMPLEFORMAT_INT ? kSigned : kUnsigned;
  return {is_float ? kFloat : integer_kind, bit_depth, TIFFIsBigEndian(file.get_handle()) != 0};
}

/// Returns the indices of all samples of a grayscale page except alpha.
std::vector<int> list_gray_sample_indices(const TiffFile& file, int samples_per_pixel) {
  uint16_t extra_sample_count = 0;
  const uint16_t* extra_sample_types = nullptr;
  TIFFGetField(file.get_handle(), TIFFTAG_EXTRASAMPLES, &extra_sample_count, &extra_sample_types);
  std::vector<int> sample_indices{0};
  for (int sample_index = 1; sample_index < samples_per_pixel; ++sample_index) {
    const int extra_sample_index = sample_index - (samples_per_pixel - extra_sample_count);
    if (extra_sample_index < 0 ||
        extra_sample_types[extra_sample_index] == EXTRASAMPLE_UNSPECIFIED) {
      sample_indices.push_back(sample_index);
    }
  }
  return sample_indices;
}

/// Returns the gray level of each palette index, or an empty vector for a display lookup table,
/// whose indices are the intensities. Throws InputError for a palette from color quantization that
/// is not gray.
std::vector<float> read_gray_levels(const TiffFile& file, int bit_depth) {
  std::array<const uint16_t*, 3> channels{};
  if (bit_depth > 8 || TIFFGetField(file.get_handle(), TIFFTAG_COLORMAP, channels.data(),
                                    &channels[1], &channels[2]) == 0) {
    return {};
  }
  const int entry_count = 1 << bit_depth;
  const auto compute_brightness = [&](int index) {
    return channels[0][index] + channels[1][index] + channels[2][index];
  };
  int used_entry_count = entry_count;  // unused entries at the end are black
  while (used_entry_count > 1 && compute_brightness(used_entry_count - 1) == 0) --used_entry_count;

  bool is_gray = true;
  int max_component = 0;
  std::array<double, 3> total_variations{};  // per channel
  for (int index = 0; index < used_entry_count; ++index) {
    for (size_t channel = 0; channel < channels.size(); ++channel) {
      const uint16_t* components = channels.at(channel);
      is_gray = is_gray && components[index] == channels[0][index];
      max_component = std::max<int>(max_component, components[index]);
      if (index > 0) {
        total_variations.at(channel) += std::abs(components[index] - components[index - 1]);
      }
    }
  }
  const int shift = max_component > UINT8_MAX ? 8 : 0;  // some writers store 8-bit components
  if (!is_gray) {
    // The total variation per channel is one full range for a ramp and two for a rainbow colormap.
    const double max_variation = std::max(1.0, used_entry_count / 32.0) * (256 << shift);
    if (std::ranges::max(total_variations) <= max_variation) return {};
    throw InputError("color image with a palette, expected grayscale; save it with one channel");
  }
  std::vector<float> levels(entry_count);
  bool is_ascending_ramp = true;
  bool is_descending_ramp = true;
  for (int index = 0; index < entry_count; ++index) {
    const int level = channels[0][index] >> shift;
    const int ramp_level = index * UINT8_MAX / (entry_count - 1);
    levels[index] = static_cast<float>(level);
    is_ascending_ramp = is_ascending_ramp && level == ramp_level;
    is_descending_ramp = is_descending_ramp && level == UINT8_MAX - ramp_level;
  }
  if (is_ascending_ramp || is_descending_ramp) levels.clear();
  return levels;
}

void check_tiff_page_supported(const TiffFile& file) {
  constexpr uint32_t kMetaMorphPlanesTag = 33629;  // UIC2Tag: one entry for each plane
  const auto compression = file.get_tag<uint16_t>(TIFFTAG_COMPRESSION);
  if (TIFFIsCODECConfigured(compression) == 0) {
    throw InputError("libtiff cannot decode Compression {}; save the file with deflate or LZW",
                     compression);
  }
  uint32_t plane_count = 0;
  const void* plane_entries = nullptr;
  TIFFGetField(file.get_handle(), kMetaMorphPlanesTag, &plane_count, &plane_entries);
  plane_count = std::max(plane_count, file.get_tag<uint32_t>(TIFFTAG_IMAGEDEPTH));
  if (plane_count > 1) {
    throw InputError(
        "{} slices in one page (ImageDepth or MetaMorph STK), expected 1; save each slice as a "
        "page",
        plane_count);
  }
}

}  // namespace

TiffPixelFormat read_tiff_pixel_format(const TiffFile& file) {
  check_tiff_page_supported(file);
  const Shape shape{file.get_tag<uint32_t>(TIFFTAG_IMAGELENGTH),
                    file.get_tag<uint32_t>(TIFFTAG_IMAGEWIDTH)};
  TiffPixelFormat format{resolve_layout(shape, AxisOrder::kAuto).get_extent(),
                         read_tiff_sample_type(file),
                         file.get_tag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL)};
  format.is_planar = format.samples_per_pixel > 1 &&
                     file.get_tag<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;

  const auto photometric = file.get_tag<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  // libtiff's JPEG codec converts interleaved YCbCr to RGB.
  const bool is_rgb = photometric == PHOTOMETRIC_RGB ||
                      (photometric == PHOTOMETRIC_YCBCR && !format.is_planar &&
                       file.get_tag<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG);
  if (is_rgb && format.samples_per_pixel >= 3) {
    format.slice_sample_indices = {0};
    format.samples_per_slice = 3;
  } else if (photometric <= PHOTOMETRIC_PALETTE) {
    format.slice_sample_indices = list_gray_sample_indices(file, format.samples_per_pixel);
  } else {
    throw InputError(
        "color image (PhotometricInterpretation {}), expected grayscale; save it with one channel",
        photometric);
  }
  if (photometric == PHOTOMETRIC_PALETTE && format.sample_type.kind == NumberKind::kUnsigned) {
    format.gray_levels = read_gray_levels(file, format.sample_type.bit_depth);
  }
  return format;
}

}  // namespace denoise::io
