#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/format.h"

// DICOM CT series. Slices are in Hounsfield units and transposed, which matches the orientation of
// LoDoPaB. All functions are thread-safe.
namespace denoise::io {

class DicomFileReader;

/// The location of a slice. The series owns `file`.
struct DicomFrameLocation {
  const DicomFileReader* file = nullptr;
  int64_t frame_index = 0;
};

/// Whether `header_bytes`, the first bytes of a file, has a DICOM signature.
bool is_dicom(std::string_view header_bytes);

/// Returns one stack per directory, sorted along the slice normal and then by acquisition. Skips
/// and logs DICOMDIRs, reports, localizers, dose screens, secondary captures and raw data.
/// Throws InputError for a corrupt, color or non-CT image, and for two series in one directory.
/// `options` is ignored; it is part of the signature of `Format::open_stacks`.
std::vector<Stack> open_dicom(const std::vector<std::filesystem::path>& paths,
                              const OpenOptions& options = {});

/// Returns one stack per file of a DICOM series, or `stack` itself for any other format.
std::vector<Stack> split_by_file(const Stack& stack);

/// `series` must be a result of `open_dicom`.
DicomFrameLocation locate_frame(const Stack& series, int64_t slice_index);

/// Returns the Patient ID of a series; empty if it is absent or `stack` is not DICOM.
std::string get_patient_id(const Stack& stack);

/// Returns the Patient's Name of a series; empty if it is absent or `stack` is not DICOM.
std::string get_patient_name(const Stack& stack);

/// Returns the index of the first slice that has the same position and acquisition attributes as
/// the next slice, so that only their file names determine their order.
std::optional<int64_t> find_unordered_slice(const Stack& stack);

}  // namespace denoise::io
