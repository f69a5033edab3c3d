#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "io/format.h"

// Derived DICOM images. Pixels are in Hounsfield units and transposed, as the reader returns them.
namespace denoise::io {

/// Creates a writer that copies `source`, an element of `split_by_file(series)`, and replaces all
/// pixels except padding. Outputs from one series with equal `provenance` form one new series.
std::unique_ptr<SliceWriter> create_dicom_writer(const Stack& source,
                                                 const std::filesystem::path& path,
                                                 const std::string& provenance);

/// Returns the provenance that `create_dicom_writer` stored in `path`; empty for any other file.
std::string read_dicom_provenance(const std::filesystem::path& path);

/// Replaces `pixels` with the values that a reader would return after they were written as slice
/// `slice_index` of `series`. `source_pixels` is the original slice. Thread-safe.
void quantize_dicom(const Stack& series, int64_t slice_index, std::span<const float> source_pixels,
                    std::span<float> pixels);

}  // namespace denoise::io
