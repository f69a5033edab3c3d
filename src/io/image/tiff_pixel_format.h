#pragma once

#include "io/image/tiff_file.h"
#include "io/image/tiff_layout.h"

namespace denoise::io {

/// Reads the pixel format of the current directory of `file`. Throws InputError, without the path,
/// if the samples are not grayscale or cannot be decoded.
TiffPixelFormat read_tiff_pixel_format(const TiffFile& file);

}  // namespace denoise::io
