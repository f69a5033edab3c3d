#include "io/dicom/file_reader.h"

#include <gdcmPixmapReader.h>
#include <gdcmSequenceOfFragments.h>

#include <algorithm>

#include "core/error.h"
#include "io/file.h"

namespace denoise::io {
namespace {

bool decode_dicom_fragment(const DicomHeader& header, int64_t frame_index,
                           std::span<uint16_t> words) {
  const ByteRange range = header.frame_fragments[frame_index];
  std::string bytes(range.size, '\0');
  File(header.path, File::Mode::kRead)
      .read_bytes(range.offset, std::as_writable_bytes(std::span(bytes)));
  gdcm::Fragment fragment;
  fragment.SetByteValue(bytes.data(), static_cast<uint32_t>(range.size));
  const gdcm::SmartPointer<gdcm::SequenceOfFragments> fragments = new gdcm::SequenceOfFragments;
  fragments->AddFragment(fragment);

  const DicomPixelEncoding& encoding = header.encoding;
  gdcm::Bitmap bitmap;
  bitmap.SetNumberOfDimensions(2);
  bitmap.SetColumns(header.stored_extent.width);
  bitmap.SetRows(header.stored_extent.height);
  bitmap.SetPixelFormat(gdcm::PixelFormat(1, 16, encoding.bit_depth,
                                          encoding.bit_depth + encoding.bit_offset - 1,
                                          encoding.is_signed ? 1 : 0));
  bitmap.SetPhotometricInterpretation(gdcm::PhotometricInterpretation::MONOCHROME2);
  bitmap.SetTransferSyntax(gdcm::TransferSyntax::GetTSType(header.transfer_syntax_uid.c_str()));
  bitmap.GetDataElement().SetValue(*fragments);
  return bitmap.GetBuffer(reinterpret_cast<char*>(words.data())) &&
         bitmap.GetBufferLength() == words.size_bytes();
}

bool decode_all_dicom_frames(const DicomHeader& header, std::span<uint16_t> words) {
  gdcm::PixmapReader reader;
  reader.SetFileName(header.path.c_str());
  return reader.Read() && reader.GetPixmap().GetBufferLength() == words.size_bytes() &&
         reader.GetPixmap().GetBuffer(reinterpret_cast<char*>(words.data()));
}

}  // namespace

std::vector<uint16_t> DicomFileReader::read_frame_words(int64_t frame_index) const {
  const int64_t pixel_count = header_.stored_extent.get_pixel_count();
  std::vector<uint16_t> words(pixel_count);
  if (header_.raw_data_offset) {
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(words));
    File(header_.path, File::Mode::kRead)
        .read_bytes(*header_.raw_data_offset + frame_index * std::ssize(bytes), bytes);
    return words;
  }
  if (!header_.frame_fragments.empty()) {
    if (decode_dicom_fragment(header_, frame_index, words)) return words;
  } else {
    words.resize(get_slice_count() * pixel_count);
    if (decode_all_dicom_frames(header_, words)) {
      const auto frame_begin = words.begin() + frame_index * pixel_count;
      return {frame_begin, frame_begin + pixel_count};
    }
  }
  throw InputError(
      "cannot decode {}: the pixel data is corrupt, or GDCM does not support transfer syntax {}",
      describe_slice(frame_index), header_.transfer_syntax_uid);
}

void DicomFileReader::read_region(int64_t index, const Rect& region,
                                  std::span<float> pixels) const {
  constexpr double kAirHu = -1024;
  constexpr int kBlockRowCount = 16;  // stored rows per block of the cache-blocked transpose
  const std::vector<uint16_t> words = read_frame_words(index);
  const DicomFrame frame = header_.frames[index];
  const DicomPixelEncoding encoding = header_.encoding;
  const auto [height, width] = region.extent;
  for (int64_t block_x = 0; block_x < width; block_x += kBlockRowCount) {
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = block_x; x < std::min<int64_t>(block_x + kBlockRowCount, width); ++x) {
        const int stored_value = encoding.unpack_value(
            words[(region.origin.x + x) * header_.stored_extent.width + region.origin.y + y]);
        const double hu = frame.slope * stored_value + frame.intercept;
        // The padding value is arbitrary; clamp it so that it cannot be interpreted as tissue.
        pixels[y * width + x] =
            static_cast<float>(encoding.is_padding(stored_value) ? std::min(hu, kAirHu) : hu);
      }
    }
  }
}

std::string DicomFileReader::describe_slice(int64_t index) const {
  if (get_slice_count() == 1) return header_.path.string();
  return fmt::format("frame {} of {}", index + 1, header_.path.string());
}

Bytes DicomFileReader::get_workspace_bytes(int thread_count) const {
  const Bytes frame_bytes = header_.stored_extent.get_pixel_count() * Bytes{sizeof(uint16_t)};
  if (header_.raw_data_offset) return thread_count * frame_bytes;
  // GDCM copies the pixels between several streams, and JPEG 2000 decodes them to 32 bits.
  constexpr int kDecoderCopyCount = 8;
  const int64_t decoded_frame_count = header_.frame_fragments.empty() ? get_slice_count() : 1;
  return thread_count * (kMiB + kDecoderCopyCount * frame_bytes * decoded_frame_count);
}

Bytes DicomFileReader::get_index_bytes() const {
  constexpr Bytes kStringBytes = kKiB;  // the path and the identifiers
  return kStringBytes + get_slice_count() * Bytes{sizeof(DicomFrame) + sizeof(ByteRange)};
}

}  // namespace denoise::io
