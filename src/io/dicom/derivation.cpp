#include "io/dicom/derivation.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/random.h"
#include "io/dicom/parser.h"

namespace denoise::io::dicom {
namespace {

using gdcm::VR;

/// Attributes that are valid only for the source's pixel data or file.
constexpr std::array<Tag, 12> kInvalidatedTags{
    0x00080012, 0x00080013, 0x00080014,              // instance creation date, time and creator
    0x00280106, 0x00280107, 0x00280108, 0x00280109,  // smallest and largest pixel values
    0x00880200,                                      // icon image
    0x4ffe0001,                                      // MAC parameters of digital signatures
    0x7fe00001, 0x7fe00002, 0x7fe00003};             // offsets and lengths of compressed frames

/// Hashes `key` to a UID under the root 2.25, which is reserved for 128-bit integers.
std::string generate_uid(const std::string& key) {
  std::array<uint64_t, 2> hashes{1, 2};
  for (uint64_t& hash : hashes) {
    for (const unsigned char character : key) hash = Random({hash, character})();
  }
  constexpr uint64_t kModulus = 10'000'000'000'000'000'000U;  // 19 decimal digits
  return fmt::format("2.25.{}{:019}", hashes[0] | 1U, hashes[1] % kModulus);
}

void set_string(gdcm::DataSet& dataset, Tag tag, VR::VRType value_representation,
                std::string value) {
  if (value.size() % 2 != 0) value += value_representation == VR::UI ? '\0' : ' ';
  gdcm::DataElement element(gdcm::Tag(tag), 0, value_representation);
  element.SetByteValue(value.data(), static_cast<uint32_t>(value.size()));
  dataset.Replace(element);
}

/// Stores `sequence` and its items with undefined lengths, because the stored lengths are stale.
void set_sequence(gdcm::DataSet& dataset, Tag tag, gdcm::SequenceOfItems& sequence) {
  for (gdcm::Item& item : sequence.Items) item.SetVLToUndefined();
  sequence.SetLengthToUndefined();
  gdcm::DataElement element(gdcm::Tag(tag), 0, VR::SQ);
  element.SetValue(sequence);
  element.SetVLToUndefined();
  dataset.Replace(element);
}

template <typename Function>
void update_items(gdcm::DataSet& dataset, Tag tag, const Function& update_item) {
  const auto sequence = get_sequence(dataset, tag);
  for (gdcm::Item& item : sequence->Items) update_item(item.GetNestedDataSet());
  if (!sequence->Items.empty()) set_sequence(dataset, tag, *sequence);
}

/// Replaces the first two values of Image Type or Frame Type with `prefix`.
void set_type_prefix(gdcm::DataSet& dataset, Tag tag, const std::string& prefix) {
  const std::string type = get_string(dataset, tag);
  const size_t suffix_offset = type.find('\\', type.find('\\') + 1);
  set_string(
      dataset, tag, VR::CS,
      prefix + (suffix_offset == std::string::npos ? "\\AXIAL" : type.substr(suffix_offset)));
}

void mark_derived(gdcm::DataSet& dataset) {
  if (dataset.FindDataElement(gdcm::Tag(kPerFrameFunctionalGroupsSequence))) {
    const std::string prefix = "DERIVED\\PRIMARY";  // SECONDARY is invalid in an enhanced image
    set_type_prefix(dataset, kImageType, prefix);
    for (const Tag tag : {kSharedFunctionalGroupsSequence, kPerFrameFunctionalGroupsSequence}) {
      update_items(dataset, tag, [&](gdcm::DataSet& groups) {
        update_items(groups, kCtImageFrameTypeSequence,
                     [&](gdcm::DataSet& item) { set_type_prefix(item, kFrameType, prefix); });
      });
    }
    return;
  }
  set_type_prefix(dataset, kImageType, "DERIVED\\SECONDARY");
  gdcm::Item reference;
  set_string(reference.GetNestedDataSet(), kReferencedSopClassUid, VR::UI,
             get_string(dataset, kSopClassUid));
  set_string(reference.GetNestedDataSet(), kReferencedSopInstanceUid, VR::UI,
             get_string(dataset, kSopInstanceUid));
  const auto source_images = get_sequence(dataset, kSourceImageSequence);
  source_images->Items = {reference};
  set_sequence(dataset, kSourceImageSequence, *source_images);
}

/// Changes Series Description and Series Number, by which viewers distinguish series.
void rename_series(gdcm::DataSet& dataset) {
  constexpr size_t kMaxDescriptionLength = 64;
  constexpr double kSeriesNumberIncrement = 1000;
  std::string description = get_string(dataset, kSeriesDescription);
  description = description.empty() ? "Denoised" : "Denoised " + description;
  set_string(dataset, kSeriesDescription, VR::LO,
             description.size() <= kMaxDescriptionLength ? description : "Denoised");
  const std::vector<double> series_numbers = get_numbers(dataset, kSeriesNumber);
  if (!series_numbers.empty() &&
      std::abs(series_numbers[0]) + kSeriesNumberIncrement <= INT32_MAX) {
    set_string(dataset, kSeriesNumber, VR::IS,
               fmt::format("{:.0f}", series_numbers[0] + kSeriesNumberIncrement));
  }
}

}  // namespace

void derive_attributes(gdcm::DataSet& dataset, const std::string& provenance,
                       const std::filesystem::path& source_path) {
  mark_derived(dataset);
  rename_series(dataset);
  set_string(dataset, kDerivationDescription, VR::ST, std::string(kProvenancePrefix) + provenance);
  for (const Tag tag :
       {kSeriesInstanceUid, kConcatenationUid, kSopInstanceUidOfConcatenationSource}) {
    const std::string uid = get_string(dataset, tag);
    if (uid.empty() && tag != kSeriesInstanceUid) continue;
    set_string(dataset, tag, VR::UI, generate_uid(fmt::format("{} {} {}", provenance, tag, uid)));
  }
  // The key includes the file name, because some anonymizers assign one UID to all instances.
  set_string(dataset, kSopInstanceUid, VR::UI,
             generate_uid(provenance + get_string(dataset, kSopInstanceUid) +
                          source_path.filename().string()));
  std::erase_if(dataset.GetDES(), [](const gdcm::DataElement& element) {
    return element.GetTag().IsGroupLength() ||
           std::ranges::count(kInvalidatedTags, element.GetTag().GetElementTag()) > 0;
  });
}

void mark_lossy_compression(gdcm::DataSet& dataset) {
  set_string(dataset, kLossyImageCompression, VR::CS, "01");
}

}  // namespace denoise::io::dicom
