#pragma once

#include <gdcmDataSet.h>

#include <filesystem>

#include "io/dicom/header.h"

namespace denoise::io::dicom {

/// Reads and validates the image attributes of `dataset`, which was parsed from `path`. Sets all
/// fields except `is_secondary_capture` and the location of the pixel data. Throws InputError,
/// without the path, unless `dataset` is a 16-bit grayscale CT image in Hounsfield units.
DicomHeader read_ct_attributes(const gdcm::DataSet& dataset, const std::filesystem::path& path);

}  // namespace denoise::io::dicom
