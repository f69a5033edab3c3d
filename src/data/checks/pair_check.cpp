#include "data/checks/pair_check.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <vector>

#include "core/error.h"
#include "data/checks/pair_order.h"
#include "data/checks/pair_scan.h"
#include "data/checks/pair_statistics.h"

namespace denoise::data {
namespace {

constexpr int64_t kPairSampleCount = 32;

/// The statistics of one sampled pair, in which neither image is constant.
struct PairSample {
  int64_t index = 0;
  int64_t pixel_count = 0;
  Moments moments;
  Displacement displacement{};
  IntensityFit intensity{};
  bool has_noisier_target = false;

  [[nodiscard]] double compute_rms_difference() const {
    return std::hypot(moments.first_mean - moments.second_mean,
                      std::sqrt(moments.compute_residual_variance()));
  }

  /// A spurious match removes about 1 / sqrt(pixel_count) of the error.
  [[nodiscard]] bool is_displaced() const {
    constexpr double kMinMagnitude = 0.9;  // 1 pixel minus the estimation error
    const double min_reduction = std::max(0.02, 10 / std::sqrt(pixel_count));
    return displacement.magnitude >= kMinMagnitude && displacement.correlation > 0.5 &&
           displacement.error_reduction > min_reduction;
  }
};

using PairPredicate = std::function<bool(const PairSample&)>;

class PairChecker {
 public:
  explicit PairChecker(const Dataset& dataset)
      : inputs_(*dataset.inputs), targets_(*dataset.targets) {
    for (const int64_t index : select_sample_indices(inputs_.get_slice_count(), kPairSampleCount)) {
      const Image input = read_center_crop(inputs_, index);
      const Image target = read_center_crop(targets_, index);
      PairSample sample{index, input.extent.get_pixel_count(), compute_moments(input, target)};
      if (sample.moments.first_variance == 0 || sample.moments.second_variance == 0) continue;
      if (input.get_min_side() >= kMinCropSide) {
        sample.displacement = estimate_displacement(input, target);
        sample.intensity = fit_intensities(input, target);
        sample.has_noisier_target = is_target_noisier(input, target);
      }
      samples_.push_back(sample);
      limit_estimator_.add_pair(input.pixels, target.pixels);
    }
  }

  /// Runs before the order check, which would attribute a large common shift to the order.
  void check_common_displacement() const {
    std::map<Offset, std::vector<const PairSample*>> samples_by_shift;
    for (const PairSample& sample : samples_) {
      if (sample.is_displaced() && sample.displacement.error_reduction > 0.5) {
        samples_by_shift[sample.displacement.shift].push_back(&sample);
      }
    }
    for (const auto& [shift, group] : samples_by_shift) {
      if (group.size() > 1 && 2 * group.size() > samples_.size()) reject_displacement(*group[0]);
    }
  }

  void check_displacement() const {
    const PairSample* sample = find_defect(&PairSample::is_displaced, [](const PairSample& pair) {
      return pair.displacement.error_reduction > 0.75 && pair.displacement.correlation > 0.9;
    });
    if (sample != nullptr) reject_displacement(*sample);
  }

  void check_intensities() const {
    double variance_sum = 0;
    for (const PairSample& sample : samples_) variance_sum += sample.moments.second_variance;
    const double target_stddev = std::sqrt(variance_sum / std::max<double>(1, samples_.size()));
    // Clipped noise causes a bias of up to 0.68 times its own RMS, and lowers the gain. A
    // reconstruction filter causes a bias that is small relative to `target_stddev`.
    const auto exceeds_bias = [target_stddev](const PairSample& pair, double factor) {
      return pair.intensity.bias_rms >
             factor * std::max(0.85 * pair.intensity.noise_rms, 0.15 * target_stddev);
    };
    const PairSample* sample = find_defect(
        [&](const PairSample& pair) {
          return exceeds_bias(pair, 1) ||
                 (pair.intensity.gain > 1.3 && pair.intensity.block_correlation > 0.9);
        },
        [&](const PairSample& pair) { return exceeds_bias(pair, 3); });
    if (sample == nullptr) return;
    throw InputError(
        "{} and {} have different intensity scales: input = {:.3g} x target {:+.3g} after "
        "`data.values` is applied (means {:.4g} and {:.4g}), expected 1 x target + 0; save both "
        "with the same scale and offset, {}",
        inputs_.describe_slice(sample->index), targets_.describe_slice(sample->index),
        sample->intensity.gain, sample->intensity.offset, sample->moments.first_mean,
        sample->moments.second_mean, kCheckPairsHint);
  }

  void check_not_identical() const {
    const auto matching_samples = select_samples([](const PairSample& pair) {
      // The tolerance covers a copy in a narrower floating-point type.
      return pair.compute_rms_difference() <= 1e-3 * std::sqrt(pair.moments.second_variance);
    });
    if (2 * matching_samples.size() <= samples_.size()) return;
    throw InputError(
        "the targets are identical to the inputs in {} of {} sampled pairs, such as {} and {}, so "
        "the network would learn the identity; use clean or independently noisy targets, {}",
        matching_samples.size(), samples_.size(),
        inputs_.describe_slice(matching_samples[0]->index),
        targets_.describe_slice(matching_samples[0]->index), kCheckPairsHint);
  }

  void check_not_swapped() const {
    const auto matching_samples = select_samples(&PairSample::has_noisier_target);
    if (3 * matching_samples.size() <= 2 * samples_.size()) return;
    throw InputError(
        "the targets are noisier than the inputs in {} of {} sampled pairs, such as input {} and "
        "target {}; swap the inputs and the targets, {}",
        matching_samples.size(), samples_.size(),
        inputs_.describe_slice(matching_samples[0]->index),
        targets_.describe_slice(matching_samples[0]->index), kCheckPairsHint);
  }

  [[nodiscard]] double estimate_noise_rms() const {
    std::vector<double> rms_differences(samples_.size());
    std::ranges::transform(samples_, rms_differences.begin(), &PairSample::compute_rms_difference);
    return compute_quantile(rms_differences, 0.5);
  }

  [[nodiscard]] const OutlierLimitEstimator& get_limit_estimator() const {
    return limit_estimator_;
  }

 private:
  [[nodiscard]] std::vector<const PairSample*> select_samples(
      const PairPredicate& predicate) const {
    std::vector<const PairSample*> matching_samples;
    for (const PairSample& sample : samples_) {
      if (predicate(sample)) matching_samples.push_back(&sample);
    }
    return matching_samples;
  }

  /// Returns a sample with a likely defect if a third of the samples have one, or if its defect is
  /// certain. Returns null otherwise.
  [[nodiscard]] const PairSample* find_defect(const PairPredicate& is_likely_defect,
                                              const PairPredicate& is_certain_defect) const {
    const auto matching_samples = select_samples(is_likely_defect);
    for (const PairSample* sample : matching_samples) {
      if (3 * matching_samples.size() >= samples_.size() || is_certain_defect(*sample))
        return sample;
    }
    return nullptr;
  }

  [[noreturn]] void reject_displacement(const PairSample& sample) const {
    const auto [y, x] = sample.displacement.shift;
    throw InputError(
        "{} is displaced from its input, {}, by {} pixels (shift x={}, y={}), expected less than "
        "1; register the targets to the inputs, {}",
        targets_.describe_slice(sample.index), inputs_.describe_slice(sample.index),
        std::max(std::abs(x), std::abs(y)), x, y, kCheckPairsHint);
  }

  const io::SliceReader& inputs_;
  const io::SliceReader& targets_;
  std::vector<PairSample> samples_;
  OutlierLimitEstimator limit_estimator_;
};

}  // namespace

void check_pairs(Dataset& dataset, const DataOptions& options, PairUsage usage) {
  // With different channels, a target is not an estimate of any one channel of its input.
  if (!options.check_pairs ||
      dataset.inputs->get_channel_count() != dataset.targets->get_channel_count())
    return;
  if (options.selection_version == SelectionVersion::kV1) {
    // Later checks must not prevent a kV1 run from resuming.
    check_pair_order(*dataset.inputs, *dataset.targets);
    return;
  }
  const PairChecker checker(dataset);
  checker.check_common_displacement();
  check_pair_order(*dataset.inputs, *dataset.targets);
  checker.check_displacement();
  checker.check_intensities();
  if (usage == PairUsage::kEvaluation) return;
  checker.check_not_identical();
  checker.check_not_swapped();
  dataset.outlier_limits = checker.get_limit_estimator().compute_outlier_limits();
  scan_pairs(dataset, checker.estimate_noise_rms());
}

}  // namespace denoise::data
