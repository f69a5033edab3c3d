#include "inference/domain_check.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "inference/inference_map.h"

namespace denoise::inference {
namespace {

using OptionalMismatch = std::optional<DomainMismatch>;

/// The tolerated factor outside the noise range of the training slices. It corresponds to a factor
/// of 16 in dose.
constexpr double kMaxNoiseRatio = 4;

constexpr const char* kRetrainRemedy =
    "Train a model on pairs of such images: `denoise-train --config quick.yaml --set "
    "data.inputs=NOISY --set data.targets=CLEAN --set output=runs/pairs`, then use `--checkpoint "
    "runs/pairs`";

std::string format_value_range(const data::ValueMap& value_map) {
  return data::to_string(value_map.get_range());
}

OptionalMismatch find_source_mismatch(const ModelDomain& domain, const InputProfile& input,
                                      const data::ValueMap& value_map) {
  if (domain.source != ModelDomain::kReconstruction || input.is_sinogram) return std::nullopt;
  const bool is_dicom = input.storage_type == io::StorageType::kHounsfield;
  if (!is_dicom && !data::is_scanner_image(input.sample, data::HuScale().to_stored(value_map))) {
    return std::nullopt;
  }
  return DomainMismatch{
      "source",
      fmt::format(
          "it contains scanner images ({}), but the model was trained on FBP reconstructions of "
          "LoDoPaB-CT sinograms, which have different noise and resolution",
          is_dicom ? "DICOM" : "a 512 x 512 matrix, integer Hounsfield units or clipped air"),
      kRetrainRemedy};
}

OptionalMismatch find_units_mismatch(const ModelDomain& domain, const InputProfile& input) {
  if (input.storage_type != io::StorageType::kHounsfield || domain.units != ModelDomain::kUnknown) {
    return std::nullopt;
  }
  return DomainMismatch{
      "units",
      fmt::format("it is in Hounsfield units, but the model was trained on stored values {} with "
                  "no known conversion to Hounsfield units",
                  format_value_range(domain.value_map)),
      "Add `--set data.values=LOW..HIGH` with the Hounsfield units that correspond to the bounds "
      "of that range, or `hu` for LoDoPaB-CT's scale"};
}

OptionalMismatch find_ct_intensity_mismatch(const ModelDomain& domain, const InputProfile& input,
                                            const data::ValueMap& value_map) {
  const data::ImageSample& sample = input.sample;
  // DICOM specifies its units, so high values in it are dense objects, not a wrong offset.
  if (input.storage_type == io::StorageType::kHounsfield && value_map == domain.value_map) {
    return std::nullopt;
  }
  // Air at -1000 confirms Hounsfield units, even in a crop whose other pixels are mostly bone.
  if (value_map.is_hounsfield() && sample.get_fraction(-1100, -900) > 0.02) return std::nullopt;
  const data::HuScale hu_scale = domain.get_hu_scale().to_stored(value_map);
  if (!data::has_soft_tissue_hu_offset(sample, hu_scale)) return std::nullopt;
  return DomainMismatch{
      "intensity",
      fmt::format("with data.values={}, its 10th and 90th percentiles are {:.0f} and {:.0f} HU, "
                  "but the model expects air at -1000 HU and soft tissue near 0 HU",
                  format_value_range(value_map), hu_scale.to_hu(sample.get_quantile(0.1)),
                  hu_scale.to_hu(sample.get_quantile(0.9))),
      kRetrainRemedy};
}

OptionalMismatch find_intensity_mismatch(const ModelDomain& domain, const InputProfile& input,
                                         const data::ValueMap& value_map) {
  if (domain.low_percentile == domain.high_percentile) return std::nullopt;
  if (domain.is_medical_ct) return find_ct_intensity_mismatch(domain, input, value_map);
  // For training images that cover much of [0, 1], such as photographs, all of [0, 1] is valid.
  const bool is_full_range = domain.high_percentile - domain.low_percentile > 0.25;
  const double training_low =
      is_full_range ? std::min(domain.low_percentile, 0.0) : domain.low_percentile;
  const double training_high =
      is_full_range ? std::max(domain.high_percentile, 1.0) : domain.high_percentile;
  const InferenceMap inference_map(value_map, input.storage_type, domain);
  const data::ImageSample& sample = input.sample;
  const double input_low = inference_map.encode_value(sample.get_quantile(0.1));
  const double input_high = inference_map.encode_value(sample.get_quantile(0.9));
  if (input_low >= training_low - (training_high - training_low) / 3 &&
      input_high <= training_high + (training_high - training_low)) {
    return std::nullopt;
  }
  return DomainMismatch{
      "intensity",
      fmt::format("its 10th and 90th percentiles are {:.4g} and {:.4g}, but with data.values={} "
                  "the training inputs range from {:.4g} to {:.4g}",
                  sample.get_quantile(0.1), sample.get_quantile(0.9), format_value_range(value_map),
                  value_map.denormalize(domain.low_percentile),
                  value_map.denormalize(domain.high_percentile)),
      kRetrainRemedy};
}

OptionalMismatch find_noise_mismatch(const ModelDomain& domain, const InputProfile& input,
                                     const data::ValueMap& value_map) {
  const std::vector<double>& noise_levels = input.sample.noise_levels;
  if (noise_levels.empty() || domain.max_noise_stddev == 0) return std::nullopt;
  const double median_noise = noise_levels[noise_levels.size() / 2];
  const double min_noise = domain.min_noise_stddev * value_map.get_width();
  const double max_noise = domain.max_noise_stddev * value_map.get_width();
  if (median_noise >= min_noise / kMaxNoiseRatio && median_noise <= max_noise * kMaxNoiseRatio) {
    return std::nullopt;
  }
  return DomainMismatch{
      "noise",
      fmt::format("its noise standard deviation is {:.3g}, expected within a factor of {} of the "
                  "training range {:.3g} to {:.3g} (with data.values={})",
                  median_noise, kMaxNoiseRatio, min_noise, max_noise,
                  format_value_range(value_map)),
      input.is_sinogram ? "Train a model at this dose: `denoise-train --config quick.yaml --set "
                          "data.path=DATA`, where DATA is the data set of this input"
                        : kRetrainRemedy};
}

OptionalMismatch find_statistics_mismatch(const ModelDomain& domain, const InputProfile& input,
                                          const data::ValueMap& value_map) {
  if (input.sample.is_constant()) return std::nullopt;
  if (auto mismatch = find_intensity_mismatch(domain, input, value_map)) return mismatch;
  return find_noise_mismatch(domain, input, value_map);
}

/// A value of `data.values` to suggest, and the condition under which it is correct.
struct RangeSuggestion {
  std::string value_range;
  const char* condition;
};

std::string format_shifted_range(const data::ValueMap& value_map, double offset) {
  const auto compute_bound = [&](double value) {
    return std::round(100 * (value_map.denormalize(value) + offset)) / 100;
  };
  return fmt::format("{:g}..{:g}", compute_bound(0), compute_bound(1));
}

std::vector<RangeSuggestion> list_range_suggestions(const ModelDomain& domain,
                                                    const InputProfile& input) {
  std::vector<RangeSuggestion> suggestions;
  if (input.is_sinogram) return suggestions;
  const bool is_dicom = input.storage_type == io::StorageType::kHounsfield;
  if (domain.units != ModelDomain::kUnknown) {
    const data::ValueMap hu_map =
        domain.units == ModelDomain::kHounsfield
            ? domain.value_map
            : data::ValueMap(data::ValueRange{.kind = data::ValueRange::Kind::kHounsfield});
    suggestions.push_back({format_value_range(hu_map), "the input is in Hounsfield units"});
    if (is_dicom) return suggestions;
    suggestions.push_back({format_shifted_range(hu_map, 1024), "the input is HU + 1024"});
    suggestions.push_back({"0..1", "the input is already normalized"});
    return suggestions;
  }
  if (!is_dicom) {
    suggestions.push_back(
        {format_value_range(domain.value_map), "the input has the units of the training files"});
  }
  if (domain.value_map.get_width() > 1000) {
    suggestions.push_back({format_shifted_range(domain.value_map, -1024),
                           "the input is in HU and the training files are HU + 1024"});
  } else if (domain.is_medical_ct) {
    suggestions.push_back({"hu",
                           "the input is in HU and the training files are normalized from "
                           "-1001..3071 HU, as in LoDoPaB-CT"});
  }
  return suggestions;
}

}  // namespace

OptionalMismatch find_domain_mismatch(const ModelDomain& domain, const InputProfile& input,
                                      const data::ValueMap& value_map,
                                      bool is_value_range_explicit) {
  if (auto mismatch = find_source_mismatch(domain, input, value_map)) return mismatch;
  if (input.storage_type == io::StorageType::kUint8 && domain.units == ModelDomain::kHounsfield &&
      !is_value_range_explicit) {
    return DomainMismatch{
        "units", "it contains 8-bit values, but the model was trained on Hounsfield units",
        "If it is a CT window, add `--set data.values=LOW..HIGH` with the stored values, "
        "extrapolated beyond 0..255, that map to the normalized values 0 and 1"};
  }
  OptionalMismatch mismatch =
      is_value_range_explicit ? std::nullopt : find_units_mismatch(domain, input);
  if (!mismatch) mismatch = find_statistics_mismatch(domain, input, value_map);
  if (!mismatch) return mismatch;
  for (const auto& [value_range, condition] : list_range_suggestions(domain, input)) {
    const data::ValueMap suggested_map(data::parse_value_range(value_range));
    if (find_statistics_mismatch(domain, input, suggested_map)) continue;
    // No value map resolves a source mismatch.
    if (auto source_mismatch = find_source_mismatch(domain, input, suggested_map)) {
      return source_mismatch;
    }
    mismatch->remedy = fmt::format("If {}, add `--set data.values={}`", condition, value_range);
    return mismatch;
  }
  if (!input.is_sinogram && input.storage_type != io::StorageType::kHounsfield) {
    mismatch->remedy +=
        ". If only the units differ, add `--set data.values=LOW..HIGH` with the stored values that "
        "map to the normalized values 0 and 1";
  }
  return mismatch;
}

}  // namespace denoise::inference
