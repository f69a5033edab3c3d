#pragma once

#include <gdcmDataSet.h>
#include <gdcmFile.h>
#include <gdcmSequenceOfItems.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/bytes.h"
#include "io/dicom/tags.h"

// The GDCM wrappers of the DICOM reader and writer. Threads may parse files concurrently, but a
// parsed file must be used by one thread at a time.
namespace denoise::io::dicom {

enum class ParseMode : uint8_t { kSkipPixelData, kReadPixelData };

struct ParseResult {
  gdcm::SmartPointer<gdcm::File> file;
  bool is_complete = false;  // if false, `file` has the attributes before the point of failure
  Bytes end_offset = 0;      // with kSkipPixelData, the offset of the Pixel Data value
};

/// Parses the attributes up to Pixel Data. Throws InputError if `path` cannot be opened.
ParseResult parse_file(const std::filesystem::path& path, ParseMode mode);

/// Returns a string attribute without its padding; empty if it is absent.
std::string get_string(const gdcm::DataSet& dataset, Tag tag);

/// Returns the values of a DS or IS attribute; empty if any value is not a finite number.
std::vector<double> get_numbers(const gdcm::DataSet& dataset, Tag tag);

/// Returns the bit pattern of a US or SS attribute.
std::optional<uint16_t> get_uint16(const gdcm::DataSet& dataset, Tag tag);

/// Returns the items of an SQ attribute; an empty sequence if it is absent.
gdcm::SmartPointer<gdcm::SequenceOfItems> get_sequence(const gdcm::DataSet& dataset, Tag tag);

}  // namespace denoise::io::dicom
