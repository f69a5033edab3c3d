#pragma once

#include <gdcmDataSet.h>

#include <filesystem>
#include <string>
#include <string_view>

// The attributes of a derived DICOM image. A data set must be used by one thread at a time.
namespace denoise::io::dicom {

/// Precedes the provenance in Derivation Description.
inline constexpr std::string_view kProvenancePrefix = "denoise-train: ";

/// Converts `dataset`, a copy of the attributes of `source_path`, to those of a derived image in a
/// new series. The new UIDs are a deterministic function of the source and `provenance`, so an
/// interrupted series resumes with the same Series Instance UID.
void derive_attributes(gdcm::DataSet& dataset, const std::string& provenance,
                       const std::filesystem::path& source_path);

/// Records that the pixel data has undergone lossy compression.
void mark_lossy_compression(gdcm::DataSet& dataset);

}  // namespace denoise::io::dicom
