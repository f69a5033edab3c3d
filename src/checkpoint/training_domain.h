#pragma once

#include <string>

namespace denoise::data {
class ValueMap;
}

namespace denoise::checkpoint {

struct TrainProgress;

/// Describes the inputs that a model was trained on. Numbers are in network values. Equal
/// percentiles mean that the intensity range is unknown.
struct TrainingDomain {
  // Values of `source`: FBP in LoDoPaB-CT's geometry, or any other image.
  static constexpr const char* kReconstruction = "reconstruction";
  static constexpr const char* kImage = "image";
  // Values of `units`, which describes the stored values.
  static constexpr const char* kAttenuation = "attenuation";  // LoDoPaB-CT's scale
  static constexpr const char* kHounsfield = "hu";
  static constexpr const char* kUnknown = "unknown";

  std::string source;
  std::string units;
  double minimum = 0;
  double low_percentile = 0;   // 0.5th percentile
  double high_percentile = 0;  // 99.5th percentile
  double maximum = 0;
  double min_noise_stddev = 0;  // per-slice standard deviations; 0 if unknown
  double max_noise_stddev = 0;
  bool is_medical_ct = false;  // air and soft tissue have their standard Hounsfield values
  bool is_estimated = false;   // the result of estimate_domain(); not stored in checkpoints
};

/// Returns a value of TrainingDomain::units. `low_value` is a low percentile of the inputs, in
/// network values. `is_paired`: the inputs are paired images, not LoDoPaB-CT reconstructions.
const char* infer_units(bool is_paired, const data::ValueMap& value_map, double low_value);

/// Estimates the domain from `progress.statistics`, for a checkpoint that does not store one.
TrainingDomain estimate_domain(bool is_paired, const TrainProgress& progress);

}  // namespace denoise::checkpoint
