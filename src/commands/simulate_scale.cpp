#include "commands/simulate_scale.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "core/error.h"
#include "ct/geometry.h"
#include "data/statistics/ct_histogram.h"
#include "data/transforms/sinogram_simulation.h"
#include "data/transforms/value_map.h"
#include "io/concat_reader.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

/// The minimum peak value of a volume, between lung and fat. With `data.values: auto`, even bone is
/// below this threshold if it is stored as attenuation per mm or as uint16 HU + 1024.
constexpr double kMinPeakHu = -500;

constexpr const char* kScaleRemedy =
    "set `data.values` to hu for Hounsfield units, or to the stored values of -1001 and 3071 HU: "
    "23..4095 for HU + 1024, 0..0.0814 for attenuation per mm";

struct VolumeStatistics {
  float max_value = -INFINITY;
  double out_of_range_fraction = 0;  // of the last slice that was read
};

/// Stops reading after the first slice that has a pixel of at least kMinPeakHu.
VolumeStatistics scan_volume(const io::SliceReader& reader) {
  VolumeStatistics statistics;
  std::vector<float> pixels(ct::kImageExtent.get_pixel_count());
  for (int64_t slice_index = 0; slice_index < reader.get_slice_count() &&
                                statistics.max_value < ct::normalize_hu(kMinPeakHu);
       ++slice_index) {
    const Rect crop = io::compute_center_crop(reader.get_slice_extent(slice_index), ct::kImageSize);
    io::read_finite_region(reader, slice_index, crop, pixels);
    statistics.max_value = std::max(statistics.max_value, std::ranges::max(pixels));
    const auto out_of_range_count = std::ranges::count_if(pixels, [](float value) {
      return value < -data::kScaleTolerance || value > 1 + data::kScaleTolerance;
    });
    statistics.out_of_range_fraction =
        static_cast<double>(out_of_range_count) / static_cast<double>(pixels.size());
  }
  return statistics;
}

}  // namespace

void check_attenuation_scale(const std::vector<io::Stack>& stacks,
                             const data::ValueRange& value_range) {
  using VolumeKey = std::pair<fs::path, io::StorageType>;
  std::map<VolumeKey, std::vector<std::shared_ptr<const io::SliceReader>>> volumes;
  for (const io::Stack& stack : stacks) {
    const bool is_volume = stack.reader->get_slice_count() > 1 || stacks.size() == 1;
    volumes[{is_volume ? stack.path : stack.path.parent_path(), stack.storage_type}].push_back(
        data::ValueMap(value_range, stack).wrap_reader(stack.reader));
  }
  const bool is_auto = value_range.kind == data::ValueRange::Kind::kAuto;
  for (const auto& [key, readers] : volumes) {
    const auto& [path, storage_type] = key;
    if (is_auto && storage_type == io::StorageType::kHounsfield) continue;  // DICOM defines units
    const io::ConcatReader volume(readers);
    const VolumeStatistics statistics = scan_volume(volume);
    const double peak_hu = (statistics.max_value - ct::normalize_hu(0)) / ct::kValuePerHu;
    const bool is_blank = statistics.max_value == 0 && volumes.size() > 1;  // valid in any units
    if (peak_hu < kMinPeakHu && !is_blank) {
      constexpr double kRoundingHu = 50;
      throw InputError(
          "{}: no pixel exceeds {:.0f} HU with the current `data.values`, expected tissue above {} "
          "HU; {}",
          path.string(), std::ceil(peak_hu / kRoundingHu) * kRoundingHu, kMinPeakHu, kScaleRemedy);
    }
    constexpr double kMaxOutOfRangeFraction = 0.01;  // allows for metal and hot pixels
    if (is_auto && statistics.out_of_range_fraction > kMaxOutOfRangeFraction) {
      throw InputError(
          "{}: {:.0f}% of a slice's pixels are outside [{}, {}], expected LoDoPaB-CT's range "
          "[0, 1]; {}",
          path.string(), 100 * statistics.out_of_range_fraction, -data::kScaleTolerance,
          1 + data::kScaleTolerance, kScaleRemedy);
    }
    constexpr int64_t kSampleSliceCount = 8;
    if (value_range.kind != data::ValueRange::Kind::kExplicit &&
        data::has_soft_tissue_hu_offset(data::sample_images(volume, kSampleSliceCount), {})) {
      throw InputError(
          "{}: soft tissue has the density of bone with the current `data.values`, expected about "
          "0 HU; {}. An explicit range such as 0..1 disables this check",
          path.string(), kScaleRemedy);
    }
  }
}

}  // namespace denoise::commands
