#include "commands/eval_scoring.h"

#include <algorithm>
#include <utility>

#include "evaluation/evaluator.h"
#include "evaluation/window_scores.h"
#include "io/dicom/writer.h"
#include "io/quantize.h"
#include "platform/mapped_buffer.h"
#include "platform/parallel.h"
#include "platform/progress_bar.h"
#include "report/preview.h"

namespace denoise::commands {
namespace {

inference::CallerMemory estimate_eval_memory(const EvalSet& eval_set, int channel_count) {
  constexpr int kSliceCopyCount = 4;     // the target, and the buffers of the metrics
  constexpr int kExampleCopyCount = 18;  // an image grid, and the previews of two models
  const Bytes image_bytes = channel_count * Bytes{sizeof(float)} *
                            eval_set.inputs.get_reader().get_extent().get_pixel_count();
  inference::CallerMemory memory{kSliceCopyCount * image_bytes, kExampleCopyCount * image_bytes};
  if (eval_set.targets) {
    memory.per_slice_bytes += eval_set.targets->get_workspace_bytes(1);
    memory.fixed_bytes += eval_set.targets->get_index_bytes();
  }
  return memory;
}

/// Rounds and clamps `output` as the writer of the input's format does.
void quantize_output(const io::Stack& stack, int64_t slice_index, std::span<const float> input,
                     std::span<float> output) {
  if (stack.storage_type != io::StorageType::kHounsfield) {
    io::quantize_values(stack, output);
  } else if (io::count_channels(output, stack.reader->get_extent()) == 1) {
    io::quantize_dicom(stack, slice_index, input, output);
  }
}

/// The images of one slice in normalized values.
struct EvalSlice {
  Extent extent;
  std::span<float> input;
  std::span<float> output;
  std::span<float> target;  // empty if there are no targets
  data::ValueMap input_map;
  std::optional<data::HuScale> hu_scale;
  bool has_hounsfield_target = false;

  [[nodiscard]] evaluation::SliceImages get_images() const {
    return {extent, input, output, target};
  }

  /// Converts HU for CT, and otherwise a stored value.
  [[nodiscard]] double normalize_window_bound(double value) const {
    return hu_scale ? hu_scale->to_value(value) : input_map.normalize(value);
  }

  /// Clips the target as in training, so that padding does not increase the data range of PSNR.
  /// The input and the output are shifted by the same amount, which preserves their errors.
  void clip_target() const {
    if (!has_hounsfield_target) return;
    for (size_t index = 0; index < target.size(); ++index) {
      const float clipped_value = std::clamp(target[index], 0.0F, 1.0F);
      input[index] += clipped_value - target[index];
      output[index] += clipped_value - target[index];
      target[index] = clipped_value;
    }
  }
};

/// Quantizes an output of `batch`, reads its target into `target_buffer`, and normalizes all three
/// images in place, without clipping.
EvalSlice load_eval_slice(const EvalSet& eval_set, const inference::PredictionBatch& batch,
                          int batch_index, std::span<float> target_buffer) {
  const auto normalize_image = [](const data::ValueMap& value_map, std::span<float> image) {
    for (float& pixel : image) pixel = static_cast<float>(value_map.normalize(pixel));
  };
  const int64_t slice_index = batch.slice_indices[batch_index];
  const auto [input_index, local_index] = eval_set.inputs.locate_slice(slice_index);
  const inference::ModelInput& model_input = eval_set.inputs.get_inputs()[input_index];
  EvalSlice slice{
      batch.extent, batch.get_input(batch_index),    batch.get_output(batch_index),
      {},           model_input.map.get_value_map(), eval_set.find_hu_scale(input_index)};
  quantize_output(model_input.stack, local_index, slice.input, slice.output);
  normalize_image(slice.input_map, slice.input);
  normalize_image(slice.input_map, slice.output);
  if (!eval_set.targets) return slice;
  slice.target = batch.get_slice(target_buffer, batch_index);
  slice.has_hounsfield_target = eval_set.target_maps[input_index].is_hounsfield();
  io::read_finite_region(*eval_set.targets, slice_index, {{}, batch.extent}, slice.target);
  normalize_image(eval_set.target_maps[input_index], slice.target);
  return slice;
}

/// The viewer displays CT in HU and other images in stored values.
report::EncodedSlice encode_example(const EvalSlice& slice, const std::string& label,
                                    const evaluation::SliceScores& scores) {
  report::Preview preview =
      report::create_preview(label, slice.extent, slice.input, slice.output, slice.target);
  for (report::Panel* panel : {&preview.input, &preview.output, &preview.target}) {
    for (float& pixel : panel->pixels) {
      pixel = static_cast<float>(slice.hu_scale ? ct::normalize_hu(slice.hu_scale->to_hu(pixel))
                                                : slice.input_map.denormalize(pixel));
    }
  }
  const auto format_caption = [](const evaluation::ImageScores& image) -> std::string {
    if (!std::isnan(image.psnr)) return fmt::format("{:.2f} dB", image.psnr);
    return std::isnan(image.noise_stddev) ? "" : fmt::format("noise {:.3g}", image.noise_stddev);
  };
  preview.input.caption = format_caption(scores.input);
  preview.output.caption = format_caption(scores.output);
  return report::encode_preview(preview, slice.hu_scale.has_value());
}

}  // namespace

ModelScorer::ModelScorer(const ModelContext& context, const inference::InputSequence& inputs,
                         const EvalSet& eval_set, const engine::EngineOptions& engine_options,
                         std::optional<data::ValueRange> window)
    : context_(&context),
      inputs_(&inputs),
      eval_set_(&eval_set),
      window_(window),
      predictor_(
          context.get_model(), inputs, engine_options, context.get_settings().inference,
          estimate_eval_memory(eval_set, context.get_model().graph.get_output_channel_count())) {}

ModelScores ModelScorer::score_slices() {
  const inference::LoadedModel& model = context_->get_model();
  const auto& fingerprints = model.training_fingerprints;
  const evaluation::EvaluatorOptions options{
      .error_scale = eval_set_->error_scale,
      .training_fingerprints = fingerprints ? &*fingerprints : nullptr};
  const auto score_eval_slice = [&](const EvalSlice& slice, evaluation::SliceScores& slice_scores) {
    const evaluation::SliceImages images = slice.get_images();
    const evaluation::NoiseSpectra spectra = evaluation::measure_noise(
        images, slice.hu_scale, slice.input_map.get_width(), slice_scores);
    if (slice.target.empty()) return spectra;
    if (window_) {
      evaluation::compute_window_scores(
          images,
          {slice.normalize_window_bound(window_->low), slice.normalize_window_bound(window_->high)},
          slice_scores);
    }
    evaluation::compute_vif_scores(images, slice.hu_scale, slice_scores);
    slice.clip_target();
    evaluation::score_slice(images, options, slice_scores);
    return spectra;
  };

  ModelScores scores{context_->get_name(), model.weights.path, inputs_->find_domain_shift(),
                     context_->get_settings().inference.use_flips};
  platform::ProgressBar progress_bar("eval", std::ssize(eval_set_->slice_indices), "slices");
  predictor_.predict_slices(eval_set_->slice_indices, [&](const inference::PredictionBatch& batch) {
    platform::MappedBuffer target_buffer;
    const std::span<float> targets = target_buffer.reserve_floats(std::ssize(batch.outputs));
    std::vector<evaluation::NoiseSpectra> slice_spectra(batch.slice_indices.size());
    const size_t first_index = scores.slices.size();
    scores.slices.resize(first_index + slice_spectra.size());
    platform::parallel_for(static_cast<int>(slice_spectra.size()), [&](int index) {
      slice_spectra[index] = score_eval_slice(load_eval_slice(*eval_set_, batch, index, targets),
                                              scores.slices[first_index + index]);
    });
    for (const evaluation::NoiseSpectra& spectra : slice_spectra) {
      scores.spectra.input += spectra.input;
      scores.spectra.output += spectra.output;
    }
    progress_bar.update(std::ssize(scores.slices));
  });
  if (fingerprints && eval_set_->targets) {
    scores.training_slice_count =
        std::ranges::count(scores.slices, true, &evaluation::SliceScores::is_training_slice);
  }
  return scores;
}

void ModelScorer::add_example(const ExampleSlice& example, ModelScores& scores) {
  const int64_t slice_index = eval_set_->slice_indices[example.score_index];
  const evaluation::SliceScores& slice_scores = scores.slices[example.score_index];
  predictor_.predict_slices({&slice_index, 1}, [&](const inference::PredictionBatch& batch) {
    std::vector<float> target(batch.outputs.size());
    const EvalSlice slice = load_eval_slice(*eval_set_, batch, 0, target);
    scores.previews.push_back(
        encode_example(slice, fmt::format("{}{}", slice_index, example.description), slice_scores));
    if (example.image_path.empty()) return;
    slice.clip_target();
    std::vector<report::Panel> panels(3);
    panels[0] = {fmt::format("Input, {:.2f} dB", slice_scores.input.psnr),
                 {slice.input.begin(), slice.input.end()}};
    panels[1] = {fmt::format("Output, {:.2f} dB", slice_scores.output.psnr),
                 {slice.output.begin(), slice.output.end()}};
    panels[2] = {fmt::format("Ground truth, slice {}", slice_index), std::move(target)};
    report::write_image_grid(example.image_path, panels, batch.extent, eval_set_->is_hounsfield);
  });
}

}  // namespace denoise::commands
