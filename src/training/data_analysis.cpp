#include "training/data_analysis.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>

#include "core/error.h"
#include "ct/geometry.h"
#include "data/statistics/ct_histogram.h"
#include "inference/reference_channels.h"
#include "inference/tensor_span.h"

namespace denoise::training {
namespace {

bool ends_in_relu(const graph::Graph& graph) {
  const graph::Node* node = &graph.get_node(graph.size() - 1);
  while (node->has_type<graph::ops::Crop>() || node->has_type<graph::ops::Upsample>()) {
    node = &graph.get_node(node->inputs.front());
  }
  return node->has_type<graph::ops::Relu>();
}

}  // namespace

optim::ImageStatistics measure_image_statistics(const data::DataLoader& loader,
                                                distributed::Communicator& communicator) {
  constexpr double kMinPixelCount = 1e6;
  double pixel_count = 0;  // over all ranks
  double input_sum = 0;
  double input_square_sum = 0;
  double error_square_sum = 0;
  double negative_square_sum = 0;
  const auto accumulate_sums = [&](const at::Tensor& input_images,
                                   const at::Tensor& target_images) {
    const at::Tensor reference_images =
        inference::select_reference_channels(input_images, target_images.size(1));
    const std::span<float> inputs = inference::get_pixels(reference_images);
    const std::span<float> targets = inference::get_pixels(target_images);
    for (const double input : inference::get_pixels(input_images)) {
      input_sum += input;
      input_square_sum += input * input;
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const double input = inputs[i];
      error_square_sum += (targets[i] - input) * (targets[i] - input);
      const double negative_target = std::min(targets[i], 0.0F);
      negative_square_sum += negative_target * negative_target;
    }
  };
  data::BatchStream stream = loader.open_training_stream(0);
  while (pixel_count < kMinPixelCount) {
    const auto batch = stream.read_next();
    if (!batch) break;
    if (batch->read_samples) {
      for (int sample_index = 0; sample_index < batch->local_sample_count; ++sample_index) {
        std::apply(accumulate_sums, batch->read_samples(sample_index, 1));
      }
    } else {
      accumulate_sums(batch->inputs, batch->targets);
    }
    pixel_count +=
        static_cast<double>(batch->global_size * loader.get_training_extent().get_pixel_count());
  }
  for (double* sum : {&input_sum, &input_square_sum, &error_square_sum, &negative_square_sum}) {
    communicator.all_reduce(std::span(sum, 1));
  }
  const double input_count = pixel_count * loader.get_channels().input_count;
  const double target_count = pixel_count * loader.get_channels().target_count;
  const double mean = input_sum / input_count;
  const double variance = input_square_sum / input_count - mean * mean;
  const double stddev = variance > 1e-12 * mean * mean ? std::sqrt(variance) : 1;
  return {.mean = mean,
          .stddev = stddev,
          .rms_error = std::max(std::sqrt(error_square_sum / target_count), 1e-3 * stddev),
          .negative_rms = std::sqrt(negative_square_sum / target_count)};
}

checkpoint::TrainingDomain measure_training_domain(const data::DataLoader& loader) {
  using checkpoint::TrainingDomain;
  constexpr int64_t kMaxSliceCount = 32;
  const data::Dataset& dataset = loader.get_training_dataset();
  const data::ValueMap value_map(loader.get_metadata().value_range);
  const data::ImageSample sample =
      data::sample_images(*dataset.inputs, kMaxSliceCount, dataset.subset);
  TrainingDomain domain;
  domain.minimum = sample.values.front();
  domain.low_percentile = sample.get_quantile(0.005);
  domain.high_percentile = sample.get_quantile(0.995);
  domain.maximum = sample.values.back();
  if (!sample.noise_levels.empty()) {
    domain.min_noise_stddev = sample.noise_levels.front();
    domain.max_noise_stddev = sample.noise_levels.back();
  }
  const bool is_paired = !loader.get_metadata().is_reconstructed;
  domain.units = checkpoint::infer_units(is_paired, value_map, domain.low_percentile);
  if (domain.units == TrainingDomain::kUnknown) {
    domain.is_medical_ct = data::has_soft_tissue_peak(sample, {});
    // Paired arrays can be the output of `reconstruct`, or another FBP of LoDoPaB-CT's sinograms.
    if (domain.is_medical_ct && value_map == data::ValueMap() &&
        sample.extent == ct::kImageExtent && domain.minimum < 0 &&
        !data::is_scanner_image(sample, {})) {
      domain.units = TrainingDomain::kAttenuation;
    }
  } else {
    const bool is_hounsfield = domain.units == TrainingDomain::kHounsfield;
    domain.is_medical_ct = !data::has_soft_tissue_hu_offset(
        sample, is_hounsfield ? data::HuScale(value_map) : data::HuScale());
  }
  domain.source = domain.units == TrainingDomain::kAttenuation ? TrainingDomain::kReconstruction
                                                               : TrainingDomain::kImage;
  return domain;
}

void check_target_range(const graph::Graph& graph, const data::DataLoader& loader,
                        distributed::Communicator& communicator) {
  if (!ends_in_relu(graph)) return;
  const optim::ImageStatistics statistics = measure_image_statistics(loader, communicator);
  // The limit on the RMS error of clipping the targets at 0. Above the input's error, no weights
  // can improve on the input. Noise around a zero background causes less than half of that error,
  // even in Noise2Noise pairs. Between the two, the limit is relative to the signal.
  const double max_clipping_error =
      std::clamp(0.15 * statistics.stddev, 0.6 * statistics.rms_error, statistics.rms_error);
  if (statistics.negative_rms <= max_clipping_error) return;
  throw InputError(
      "the network's final ReLU cannot output negative values, but the training targets are "
      "negative: clipping them at 0 causes an RMS error of {:.3g}, and the RMS error of the inputs "
      "is {:.3g}; set a `model.name` without a final ReLU, such as dilated, or set `data.values` "
      "to a range that starts at the targets' minimum",
      statistics.negative_rms, statistics.rms_error);
}

}  // namespace denoise::training
