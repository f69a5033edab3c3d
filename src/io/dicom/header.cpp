#include "io/dicom/header.h"

#include <gdcmMediaStorage.h>
#include <gdcmSequenceOfFragments.h>

#include <utility>

#include "core/error.h"
#include "io/dicom/ct_attributes.h"
#include "io/dicom/parser.h"

namespace denoise::io {
namespace {

std::string get_sop_class_uid(const gdcm::File& file) {
  const std::string uid = dicom::get_string(file.GetHeader(), dicom::kMediaStorageSopClassUid);
  return uid.empty() ? dicom::get_string(file.GetDataSet(), dicom::kSopClassUid) : uid;
}

bool is_secondary_capture_class(const std::string& sop_class_uid) {
  // The UIDs of the multi-frame classes have one more component.
  return (sop_class_uid + '.').starts_with("1.2.840.10008.5.1.4.1.1.7.");
}

/// Returns an empty reason if the SOP class and Image Type are compatible with CT slices.
DicomSkipReason find_skip_reason(const gdcm::File& file, const std::filesystem::path& path) {
  constexpr std::string_view kRawDataClassUid = "1.2.840.10008.5.1.4.1.1.66";
  const gdcm::DataSet& dataset = file.GetDataSet();
  const std::string image_type = dicom::get_string(dataset, dicom::kImageType);
  const auto has_type = [&image_type](std::string_view value) {
    return image_type.find(value) != std::string::npos;
  };
  if (has_type("LOCALIZER")) return "DICOM localizer";
  if (has_type("SCREEN") || has_type("DOSE_INFO") || has_type("CT_SOM5 PROT")) {
    return kSecondaryCaptureReason;
  }
  const std::string class_uid = get_sop_class_uid(file);
  if (class_uid == kRawDataClassUid) return "DICOM raw data, such as projections";
  if (dicom::get_uint16(dataset, dicom::kRows) || class_uid.empty()) return {};
  const auto storage_type = gdcm::MediaStorage::GetMSType(class_uid.c_str());
  const bool is_image =
      storage_type != gdcm::MediaStorage::MS_END && gdcm::MediaStorage::IsImage(storage_type);
  return is_image && path.filename() != "DICOMDIR" ? "" : "DICOM index or report";
}

void check_pixel_data_end(const std::filesystem::path& path, Bytes end_offset) {
  const uintmax_t file_bytes = std::filesystem::file_size(path);
  check_format(std::cmp_greater_equal(file_bytes, end_offset),
               "DICOM Pixel Data ends at byte {}, but the file size is {}", end_offset, file_bytes);
}

/// Records the location of the pixel data in `header`, and checks that the file contains all of it.
/// `attributes` is the result of parsing with ParseMode::kSkipPixelData.
void locate_pixel_data(const dicom::ParseResult& attributes, DicomHeader& header) {
  const size_t frame_count = header.frames.size();
  const auto expected_bytes =
      static_cast<Bytes>(frame_count * header.stored_extent.get_pixel_count() * sizeof(uint16_t));
  const gdcm::TransferSyntax transfer_syntax =
      attributes.file->GetHeader().GetDataSetTransferSyntax();
  if (transfer_syntax == gdcm::TransferSyntax::ExplicitVRLittleEndian ||
      transfer_syntax == gdcm::TransferSyntax::ImplicitVRLittleEndian) {
    check_pixel_data_end(header.path, attributes.end_offset + expected_bytes);
    header.raw_data_offset = attributes.end_offset;
    return;
  }

  const dicom::ParseResult full_file =
      dicom::parse_file(header.path, dicom::ParseMode::kReadPixelData);
  check_format(full_file.is_complete, "GDCM cannot parse the DICOM Pixel Data");
  const gdcm::DataElement& pixel_data =
      full_file.file->GetDataSet().GetDataElement(gdcm::Tag(dicom::kPixelData));
  const gdcm::SequenceOfFragments* fragments = pixel_data.GetSequenceOfFragments();
  if (fragments == nullptr) {
    const gdcm::ByteValue* value = pixel_data.GetByteValue();
    const Bytes actual_bytes = value == nullptr ? 0 : Bytes{value->GetLength()};
    check_format(actual_bytes >= expected_bytes, "DICOM Pixel Data has {} bytes, expected {}",
                 actual_bytes, expected_bytes);
    return;
  }

  constexpr Bytes kItemHeaderBytes = 8;
  const bool has_fragment_per_frame =
      frame_count > 1 && fragments->GetNumberOfFragments() == frame_count;
  header.transfer_syntax_uid = transfer_syntax.GetString();
  Bytes offset = attributes.end_offset + kItemHeaderBytes + Bytes{fragments->GetTable().GetVL()};
  for (size_t index = 0; index < fragments->GetNumberOfFragments(); ++index) {
    const Bytes fragment_bytes{fragments->GetFragment(index).GetVL()};
    offset += kItemHeaderBytes;
    if (has_fragment_per_frame) header.frame_fragments.push_back({offset, fragment_bytes});
    offset += fragment_bytes;
  }
  // GDCM 3.2 accepts a fragment that extends beyond the end of the file.
  check_pixel_data_end(header.path, offset);
}

}  // namespace

std::variant<DicomHeader, DicomSkipReason> read_dicom_header(const std::filesystem::path& path) {
  const dicom::ParseResult attributes = dicom::parse_file(path, dicom::ParseMode::kSkipPixelData);
  if (const DicomSkipReason reason = find_skip_reason(*attributes.file, path); !reason.empty()) {
    return reason;
  }
  return run_with_file_context(path, [&]() -> std::variant<DicomHeader, DicomSkipReason> {
    check_format(attributes.is_complete, "GDCM cannot parse the DICOM attributes");
    const bool is_secondary_capture =
        is_secondary_capture_class(get_sop_class_uid(*attributes.file));
    DicomHeader header;
    try {
      header = dicom::read_ct_attributes(attributes.file->GetDataSet(), path);
    } catch (const InputError&) {
      if (is_secondary_capture) return kSecondaryCaptureReason;
      throw;
    }
    header.is_secondary_capture = is_secondary_capture;
    locate_pixel_data(attributes, header);
    return header;
  });
}

}  // namespace denoise::io
