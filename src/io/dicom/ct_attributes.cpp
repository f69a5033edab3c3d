#include "io/dicom/ct_attributes.h"

#include <algorithm>

#include "core/error.h"
#include "io/dicom/parser.h"

namespace denoise::io::dicom {
namespace {

constexpr int kWordBitCount = 16;

double get_number_or_one(const gdcm::DataSet& dataset, Tag tag) {
  const std::vector<double> values = get_numbers(dataset, tag);
  return values.empty() ? 1 : values.front();
}

void check_grayscale_ct(const gdcm::DataSet& dataset) {
  const std::string photometric_interpretation = get_string(dataset, kPhotometricInterpretation);
  const int samples_per_pixel = get_uint16(dataset, kSamplesPerPixel).value_or(1);
  if (samples_per_pixel != 1 || photometric_interpretation == "PALETTE COLOR") {
    throw InputError(
        "color image with Photometric Interpretation `{}` and Samples per Pixel {}, expected a "
        "grayscale CT slice; remove the file from the input",
        photometric_interpretation, samples_per_pixel);
  }
  if (const std::string modality = get_string(dataset, kModality); modality != "CT") {
    throw InputError("Modality is `{}`, expected `CT`; remove the file from the input", modality);
  }
}

DicomPixelEncoding read_pixel_encoding(const gdcm::DataSet& dataset) {
  const int bits_allocated = get_uint16(dataset, kBitsAllocated).value_or(0);
  if (bits_allocated != kWordBitCount) {
    throw InputError("Bits Allocated is {}, expected {}; remove the file from the input",
                     bits_allocated, kWordBitCount);
  }
  DicomPixelEncoding encoding;
  encoding.bit_depth = get_uint16(dataset, kBitsStored).value_or(kWordBitCount);
  const int high_bit = get_uint16(dataset, kHighBit).value_or(encoding.bit_depth - 1);
  encoding.bit_offset = high_bit + 1 - encoding.bit_depth;
  check_format(encoding.bit_depth >= 1 && encoding.bit_offset >= 0 && high_bit < kWordBitCount,
               "Bits Stored is {} and High Bit is {}, expected 1 <= Bits Stored <= High Bit + 1 "
               "<= 16",
               encoding.bit_depth, high_bit);
  encoding.is_signed = get_uint16(dataset, kPixelRepresentation) == 1;
  if (const auto padding_word = get_uint16(dataset, kPixelPaddingValue)) {
    const DicomPixelEncoding attribute_encoding{.is_signed = encoding.is_signed};
    const int padding_value = attribute_encoding.unpack_value(*padding_word);
    const int padding_limit = attribute_encoding.unpack_value(
        get_uint16(dataset, kPixelPaddingRangeLimit).value_or(*padding_word));
    encoding.min_padding_value = std::min(padding_value, padding_limit);
    encoding.max_padding_value = std::max(padding_value, padding_limit);
  }
  return encoding;
}

/// Looks up the attributes of a frame: in the per-frame and then the shared functional groups of an
/// enhanced image, and otherwise in the top-level data set.
class FunctionalGroups {
 public:
  /// `dataset` must outlive this object.
  explicit FunctionalGroups(const gdcm::DataSet& dataset)
      : dataset_(&dataset),
        shared_groups_(get_sequence(dataset, kSharedFunctionalGroupsSequence)),
        per_frame_groups_(get_sequence(dataset, kPerFrameFunctionalGroupsSequence)) {}

  /// Returns the item of the functional group `group_tag`, or else the top-level `fallback_tags`.
  [[nodiscard]] gdcm::DataSet find_attributes(size_t frame_index, Tag group_tag,
                                              std::initializer_list<Tag> fallback_tags) const {
    for (const auto& [groups, item_index] :
         {std::pair{per_frame_groups_, frame_index}, std::pair{shared_groups_, size_t{0}}}) {
      if (item_index >= groups->GetNumberOfItems()) continue;
      // GDCM's item indices are 1-based.
      const auto group =
          get_sequence(groups->GetItem(item_index + 1).GetNestedDataSet(), group_tag);
      if (group->GetNumberOfItems() > 0) return group->GetItem(1).GetNestedDataSet();
    }
    gdcm::DataSet attributes;
    for (const Tag tag : fallback_tags) {
      if (dataset_->FindDataElement(gdcm::Tag(tag))) {
        attributes.Insert(dataset_->GetDataElement(gdcm::Tag(tag)));
      }
    }
    return attributes;
  }

 private:
  const gdcm::DataSet* dataset_;
  gdcm::SmartPointer<gdcm::SequenceOfItems> shared_groups_;
  gdcm::SmartPointer<gdcm::SequenceOfItems> per_frame_groups_;
};

/// Detects signed values that are declared unsigned, and an intercept that an export reset to 0.
void check_air_is_representable(const DicomPixelEncoding& encoding, const DicomFrame& frame) {
  constexpr double kMaxAirHu = -900;
  const double min_hu = frame.intercept + std::min(frame.slope * encoding.get_min_value(),
                                                   frame.slope * encoding.get_max_value());
  if (min_hu <= kMaxAirHu) return;
  throw InputError(
      "{} pixels with Rescale Slope {} and Rescale Intercept {} have a minimum of {} HU, so no "
      "stored value can represent air (-1000 HU); correct Pixel Representation or Rescale "
      "Intercept, or export the file again",
      encoding.is_signed ? "signed" : "unsigned", frame.slope, frame.intercept, min_hu);
}

void read_rescale(const gdcm::DataSet& attributes, DicomHeader& header, DicomFrame& frame) {
  const std::string slope_text = get_string(attributes, kRescaleSlope);
  const std::string intercept_text = get_string(attributes, kRescaleIntercept);
  // Without an intercept, only signed values can represent air (-1000 HU).
  if (slope_text.empty() && intercept_text.empty() && header.encoding.is_signed) {
    header.unit_warning = "no Rescale Slope and Rescale Intercept";
    return;
  }
  const std::vector<double> slopes = get_numbers(attributes, kRescaleSlope);
  const std::vector<double> intercepts = get_numbers(attributes, kRescaleIntercept);
  if (slopes.size() != 1 || intercepts.size() != 1 || slopes[0] == 0) {
    throw InputError(
        "Rescale Slope is `{}` and Rescale Intercept is `{}`, expected one number each and a "
        "nonzero slope to convert to Hounsfield units; export the file again with both attributes",
        slope_text, intercept_text);
  }
  frame.slope = slopes[0];
  frame.intercept = intercepts[0];
  check_air_is_representable(header.encoding, frame);

  constexpr std::array<std::string_view, 6> kNonHounsfieldUnits{"ED", "EDW", "MGML",
                                                                "OD", "PCT", "Z_EFF"};
  const std::string rescale_type = get_string(attributes, kRescaleType);
  if (std::ranges::count(kNonHounsfieldUnits, rescale_type) > 0) {
    throw InputError(
        "Rescale Type is `{}`, expected Hounsfield units (`HU`); remove the file from the input",
        rescale_type);
  }
  if (!rescale_type.empty() && rescale_type != "HU") {
    header.unit_warning = fmt::format("Rescale Type is `{}`", rescale_type);
  }
}

void append_frame(const FunctionalGroups& groups, DicomHeader& header) {
  const size_t frame_index = header.frames.size();
  DicomFrame& frame = header.frames.emplace_back();
  read_rescale(groups.find_attributes(frame_index, kPixelValueTransformationSequence,
                                      {kRescaleSlope, kRescaleIntercept, kRescaleType}),
               header, frame);

  const auto read_vector = [&](Tag group_tag, Tag tag) {
    return get_numbers(groups.find_attributes(frame_index, group_tag, {tag}), tag);
  };
  const std::vector<double> position = read_vector(kPlanePositionSequence, kImagePositionPatient);
  if (position.size() != 3) return;
  frame.position = {position[0], position[1], position[2]};
  std::vector<double> direction_cosines =
      read_vector(kPlaneOrientationSequence, kImageOrientationPatient);
  if (direction_cosines.size() != 6) direction_cosines = {1, 0, 0, 0, 1, 0};
  // The normal is the cross product of the row and column direction cosines.
  for (size_t i = 0; i < 3; ++i) {
    const size_t j = (i + 1) % 3;
    const size_t k = (i + 2) % 3;
    frame.slice_location += position[i] * (direction_cosines[j] * direction_cosines[3 + k] -
                                           direction_cosines[k] * direction_cosines[3 + j]);
  }
}

int64_t read_frame_count(const gdcm::DataSet& dataset, Extent extent) {
  constexpr double kMaxFrameCount = 100000;
  constexpr double kMaxPixelDataBytes = 0xfffffffe;  // value lengths have 32 bits
  const double frame_count = get_number_or_one(dataset, kNumberOfFrames);
  check_format(frame_count >= 1 && frame_count <= kMaxFrameCount,
               "Number of Frames is {}, expected 1 to {}", frame_count, kMaxFrameCount);
  const double pixel_data_bytes =
      frame_count * static_cast<double>(extent.get_pixel_count()) * sizeof(uint16_t);
  check_format(pixel_data_bytes > 0 && pixel_data_bytes <= kMaxPixelDataBytes,
               "{} frames of {} x {} pixels require {} bytes, expected 1 to {}", frame_count,
               extent.height, extent.width, pixel_data_bytes, kMaxPixelDataBytes);
  return static_cast<int64_t>(frame_count);
}

}  // namespace

DicomHeader read_ct_attributes(const gdcm::DataSet& dataset, const std::filesystem::path& path) {
  check_grayscale_ct(dataset);
  DicomHeader header;
  header.path = path;
  header.series_uid = get_string(dataset, kSeriesInstanceUid);
  header.patient_id = get_string(dataset, kPatientId);
  header.patient_name = get_string(dataset, kPatientName);
  header.instance_number = get_number_or_one(dataset, kInstanceNumber);
  std::ranges::transform(
      std::array{kAcquisitionNumber, kInstanceNumber, kTemporalPositionIdentifier, kTriggerTime,
                 kAcquisitionDate, kAcquisitionTime, kKvp},
      header.acquisition_key.begin(),
      [&dataset](Tag tag) { return get_number_or_one(dataset, tag); });
  header.encoding = read_pixel_encoding(dataset);

  const Extent extent{get_uint16(dataset, kRows).value_or(0),
                      get_uint16(dataset, kColumns).value_or(0)};
  if (std::max(extent.height, extent.width) > kMaxImageSide) {
    throw InputError("the image is {} x {}, which exceeds the limit of {} pixels per side",
                     extent.height, extent.width, kMaxImageSide);
  }
  header.stored_extent = extent;
  const int64_t frame_count = read_frame_count(dataset, extent);
  const FunctionalGroups groups(dataset);
  while (std::ssize(header.frames) < frame_count) append_frame(groups, header);
  return header;
}

}  // namespace denoise::io::dicom
