#include "io/dicom/writer.h"

#include <gdcmWriter.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "core/error.h"
#include "io/dicom/derivation.h"
#include "io/dicom/file_reader.h"
#include "io/dicom/parser.h"
#include "io/dicom/series.h"
#include "platform/files.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;

/// Returns the words of a frame of `source` after replacing its values with `pixels`.
std::vector<uint16_t> encode_dicom_frame(const DicomFileReader& source, int64_t frame_index,
                                         std::span<const float> pixels) {
  const DicomHeader& header = source.get_header();
  const DicomFrame& frame = header.frames[frame_index];
  const DicomPixelEncoding& encoding = header.encoding;
  std::vector<uint16_t> words = source.read_frame_words(frame_index);
  const auto [row_count, column_count] = header.stored_extent;
  for (int64_t row = 0; row < row_count; ++row) {
    for (int64_t column = 0; column < column_count; ++column) {
      uint16_t& word = words[row * column_count + column];
      const double unrounded_value =
          (pixels[column * row_count + row] - frame.intercept) / frame.slope;
      const int stored_value = static_cast<int>(std::lrint(
          std::clamp<double>(unrounded_value, encoding.get_min_value(), encoding.get_max_value())));
      // The set of padding pixels must not change.
      if (encoding.is_padding(encoding.unpack_value(word)) || encoding.is_padding(stored_value)) {
        continue;
      }
      word = encoding.pack_value(stored_value);
    }
  }
  return words;
}

class DicomWriter final : public SliceWriter {
 public:
  DicomWriter(std::shared_ptr<const DicomFileReader> source, fs::path path, std::string provenance)
      : source_(std::move(source)), path_(std::move(path)), provenance_(std::move(provenance)) {
    words_.reserve(source_->get_slice_count() * source_->get_extent().get_pixel_count());
  }

  void write_slice(int64_t index, std::span<const float> pixels) override {
    const std::vector<uint16_t> frame_words = encode_dicom_frame(*source_, index, pixels);
    words_.insert(words_.end(), frame_words.begin(), frame_words.end());
  }

  void commit() override {
    const fs::path& source_path = source_->get_header().path;
    const dicom::ParseResult source =
        dicom::parse_file(source_path, dicom::ParseMode::kSkipPixelData);
    if (!source.is_complete) {
      throw Error("{} was modified after it was opened", source_path.string());
    }
    gdcm::Writer writer;
    gdcm::DataSet& dataset = writer.GetFile().GetDataSet() = source.file->GetDataSet();
    dicom::derive_attributes(dataset, provenance_, source_path);

    const gdcm::TransferSyntax transfer_syntax =
        source.file->GetHeader().GetDataSetTransferSyntax();
    if (transfer_syntax.IsLossy() && !transfer_syntax.IsLossless()) {
      dicom::mark_lossy_compression(dataset);
    }
    // An implicit VR source remains implicit, because the VRs of its private attributes are
    // unknown.
    writer.GetFile().GetHeader().SetDataSetTransferSyntax(
        transfer_syntax.IsImplicit() ? gdcm::TransferSyntax::ImplicitVRLittleEndian
                                     : gdcm::TransferSyntax::ExplicitVRLittleEndian);
    gdcm::DataElement pixel_data(gdcm::Tag(dicom::kPixelData), 0, gdcm::VR::OW);
    pixel_data.SetByteValue(reinterpret_cast<const char*>(words_.data()),
                            static_cast<uint32_t>(std::span(words_).size_bytes()));
    dataset.Replace(pixel_data);

    platform::AtomicPath atomic_path(path_);
    std::ofstream stream(atomic_path.get_temporary_path(), std::ios::binary);
    writer.SetStream(stream);
    const bool is_encoded = stream && writer.Write();
    stream.close();
    if (!stream) {
      throw Error("cannot write {}: {}", path_.string(), std::generic_category().message(errno));
    }
    if (!is_encoded) {
      throw InputError("cannot derive a DICOM file from {}: required attributes are missing",
                       source_path.string());
    }
    atomic_path.commit();
  }

 private:
  std::shared_ptr<const DicomFileReader> source_;
  fs::path path_;
  std::string provenance_;
  std::vector<uint16_t> words_;
};

}  // namespace

std::unique_ptr<SliceWriter> create_dicom_writer(const Stack& source, const fs::path& path,
                                                 const std::string& provenance) {
  auto reader = std::dynamic_pointer_cast<const DicomFileReader>(source.reader);
  if (!reader) {
    throw Error("create_dicom_writer: source is {}, expected one file from split_by_file()",
                source.path.string());
  }
  return std::make_unique<DicomWriter>(std::move(reader), path, provenance);
}

std::string read_dicom_provenance(const fs::path& path) {
  const dicom::ParseResult attributes = dicom::parse_file(path, dicom::ParseMode::kSkipPixelData);
  const std::string description =
      dicom::get_string(attributes.file->GetDataSet(), dicom::kDerivationDescription);
  if (!description.starts_with(dicom::kProvenancePrefix)) return "";
  return description.substr(dicom::kProvenancePrefix.size());
}

void quantize_dicom(const Stack& series, int64_t slice_index, std::span<const float> source_pixels,
                    std::span<float> pixels) {
  const auto [file, frame_index] = locate_frame(series, slice_index);
  const std::vector<uint16_t> words = encode_dicom_frame(*file, frame_index, pixels);
  const DicomHeader& header = file->get_header();
  const DicomFrame& frame = header.frames[frame_index];
  const auto [row_count, column_count] = header.stored_extent;
  for (int64_t column = 0; column < column_count; ++column) {
    for (int64_t row = 0; row < row_count; ++row) {
      const int stored_value = header.encoding.unpack_value(words[row * column_count + column]);
      const int64_t pixel_index = column * row_count + row;
      pixels[pixel_index] = header.encoding.is_padding(stored_value)
                                ? source_pixels[pixel_index]
                                : static_cast<float>(frame.slope * stored_value + frame.intercept);
    }
  }
}

}  // namespace denoise::io
