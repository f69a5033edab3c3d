#include "checkpoint/training_domain.h"

#include <algorithm>
#include <cmath>

#include "checkpoint/train_progress.h"
#include "data/statistics/ct_histogram.h"
#include "data/transforms/value_map.h"

namespace denoise::checkpoint {
namespace {

/// A branch retains the statistics of its parent's data. Different data changes `input_psnr`.
bool has_current_statistics(const TrainProgress& progress) {
  return !progress.parent || progress.history.empty() ||
         std::abs(progress.history.front().input_psnr - progress.history.back().input_psnr) < 1e-3;
}

}  // namespace

const char* infer_units(bool is_paired, const data::ValueMap& value_map, double low_value) {
  if (!is_paired) return TrainingDomain::kAttenuation;
  // Only Hounsfield units have large negative values; air is -1000.
  const bool is_hounsfield =
      value_map.is_hounsfield() || value_map.denormalize(0) <= -100 ||
      (value_map.denormalize(low_value) < -500 && value_map.denormalize(1) < 5000);
  return is_hounsfield ? TrainingDomain::kHounsfield : TrainingDomain::kUnknown;
}

TrainingDomain estimate_domain(bool is_paired, const TrainProgress& progress) {
  const data::ValueMap value_map(data::parse_value_range(progress.value_range));
  const double mean = progress.statistics.mean;
  const double stddev = progress.statistics.stddev;
  TrainingDomain domain;
  domain.is_estimated = true;
  domain.source = is_paired ? TrainingDomain::kImage : TrainingDomain::kReconstruction;
  domain.units = infer_units(is_paired, value_map, mean - stddev);
  // Paired inputs whose `mean` and `stddev` are consistent with [0, 1] are assumed to be in that
  // range. Reconstructions are unbounded, because FBP noise produces negative values.
  const bool is_bounded =
      value_map.is_hounsfield() || (is_paired && mean > stddev / 2 && mean + stddev < 1);
  domain.minimum = is_bounded ? 0 : -INFINITY;
  domain.maximum = is_bounded ? 1 : INFINITY;
  if (!has_current_statistics(progress)) return domain;

  domain.low_percentile = std::max(mean - 2 * stddev, domain.minimum);
  domain.high_percentile = mean + 3 * stddev;
  // The RMS error also includes blur and the targets' noise.
  domain.min_noise_stddev = progress.statistics.rms_error / 2;
  domain.max_noise_stddev = progress.statistics.rms_error;
  const bool is_hounsfield = domain.units == TrainingDomain::kHounsfield;
  const data::HuScale scale = is_hounsfield ? data::HuScale(value_map) : data::HuScale();
  domain.is_medical_ct = domain.units != TrainingDomain::kUnknown && scale.to_hu(mean) < 200;
  return domain;
}

}  // namespace denoise::checkpoint
