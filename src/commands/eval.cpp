#include "commands/eval.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "commands/eval_directory.h"
#include "commands/eval_export.h"
#include "commands/eval_report.h"
#include "core/error.h"
#include "core/hasher.h"
#include "distributed/communicator.h"
#include "engine/device.h"
#include "platform/files.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

std::optional<data::ValueRange> parse_eval_window(const std::string& text) {
  if (text.empty()) return std::nullopt;
  const std::optional<data::ValueRange> window = data::try_parse_value_range(text);
  if (!window || window->kind != data::ValueRange::Kind::kExplicit) {
    throw InputError("--window is `{}`, expected LOW..HIGH with LOW < HIGH, such as -160..240",
                     text);
  }
  return window;
}

/// Hashes the models, the settings, and a sample of the data.
std::string compute_evaluation_id(const ModelContext& context, const ModelContext* baseline_context,
                                  const EvalSummary& summary) {
  constexpr int64_t kHashedSliceCount = 8;
  const EvalSet& eval_set = *summary.eval_set;
  Hasher hasher;
  hasher.update(context.compute_model_id())
      .update(fs::weakly_canonical(fs::absolute(eval_set.data_path)).string())
      .update(eval_set.split_name)
      .update(eval_set.fbp_description)
      .update(eval_set.value_description)
      .update(std::as_bytes(std::span(eval_set.subset)));
  for (const io::SliceReader* reader : {&eval_set.inputs.get_reader(), eval_set.targets.get()}) {
    if (reader == nullptr) continue;
    const data::ImageSample sample =
        data::sample_images(*reader, kHashedSliceCount, eval_set.subset);
    hasher.update(reader->get_slice_count()).update(std::as_bytes(std::span(sample.values)));
  }
  if (summary.window) hasher.update(data::to_string(*summary.window));
  if (baseline_context != nullptr) {
    hasher.update(baseline_context->compute_model_id())
        .update(eval_set.baseline_inputs->get_inputs().front().description);
  }
  return hasher.get_hex_digest();
}

/// The slices with the median, the lowest and the highest output PSNR.
std::vector<ExampleSlice> select_ranked_examples(const EvalSummary& summary) {
  const std::vector<evaluation::SliceScores>& slices = summary.model.slices;
  std::vector<size_t> ranked_indices;
  for (size_t index = 0; index < slices.size(); ++index) {
    if (slices[index].has_constant_target || slices[index].is_identical_pair()) continue;
    ranked_indices.push_back(index);
  }
  if (ranked_indices.empty()) {
    throw InputError("every target of {} is constant or equals its input, so PSNR is undefined",
                     summary.eval_set->data_path.string());
  }
  std::ranges::stable_sort(ranked_indices, {},
                           [&](size_t index) { return slices[index].output.psnr; });
  const fs::path& directory = summary.output_directory;
  return {
      {ranked_indices[ranked_indices.size() / 2], ", median PSNR", directory / kMedianImageFile},
      {ranked_indices.front(), ", lowest PSNR", directory / kWorstImageFile},
      {ranked_indices.back(), ", highest PSNR", directory / kBestImageFile}};
}

/// The centers of up to three equal intervals.
std::vector<ExampleSlice> select_spaced_examples(size_t slice_count) {
  std::vector<ExampleSlice> examples(std::min<size_t>(3, slice_count));
  for (size_t index = 0; index < examples.size(); ++index) {
    examples[index].score_index = (2 * index + 1) * slice_count / (2 * examples.size());
  }
  return examples;
}

void warn_about_overlap(const ModelScores& scores, const char* role) {
  if (scores.training_slice_count.value_or(0) == 0) return;
  spdlog::warn("{} of {} slices overlap with the {}'s training set, so the scores are biased",
               *scores.training_slice_count, scores.slices.size(), role);
}

void write_eval_results(const EvalSummary& summary) {
  const fs::path& directory = summary.output_directory;
  platform::write_file_atomically(directory / kSliceScoresFile, format_slice_csv(summary));
  platform::write_file_atomically(directory / kPatientScoresFile, format_patient_csv(summary));
  write_summary_page(directory / kSummaryPageFile, summary);
  platform::write_file_atomically(directory / kSummaryFile, format_summary_json(summary));
}

}  // namespace

void run_eval(const ModelContext& context, const EvalOptions& options) {
  const std::optional<data::ValueRange> window = parse_eval_window(options.window);
  std::optional<ModelContext> baseline;
  if (!options.baseline_path.empty())
    baseline.emplace(context.load_baseline(options.baseline_path));
  const ModelContext* baseline_context = baseline ? &*baseline : nullptr;
  const engine::EngineOptions& engine_options = context.get_settings().engine;
  distributed::SingleProcessCommunicator communicator;
  engine::initialize_threads(engine_options, communicator);

  const EvalSet eval_set =
      open_eval_set(context, baseline_context, options.data_directory, options.split_name);
  if (window && !eval_set.targets) {
    throw InputError("--window requires targets; add --set data.targets=PATH");
  }
  EvalSummary summary{&eval_set, window};
  // One scorer exists at a time, so each has the full memory budget.
  std::optional<ModelScorer> scorer;
  scorer.emplace(context, eval_set.inputs, eval_set, engine_options, window);
  const std::string evaluation_id = compute_evaluation_id(context, baseline_context, summary);
  const EvalDirectory directory =
      options.output_directory.empty()
          ? acquire_numbered_eval_directory(
                fs::path("eval") / (context.get_name() + "-" + eval_set.split_name), evaluation_id)
          : acquire_eval_directory(options.output_directory, evaluation_id);
  summary.output_directory = directory.path;

  summary.model = scorer->score_slices();
  const std::vector<ExampleSlice> examples =
      eval_set.targets ? select_ranked_examples(summary)
                       : select_spaced_examples(eval_set.slice_indices.size());
  for (const ExampleSlice& example : examples) scorer->add_example(example, summary.model);
  warn_about_overlap(summary.model, "model");
  if (baseline) {
    scorer.emplace(*baseline, *eval_set.baseline_inputs, eval_set, engine_options, window);
    summary.baseline = scorer->score_slices();
    for (const ExampleSlice& example : examples) {
      scorer->add_example({example.score_index, example.description}, *summary.baseline);
    }
    warn_about_overlap(*summary.baseline, "baseline");
    if (const std::string reason = summary.explain_missing_intervals();
        options.print_json && !reason.empty()) {
      spdlog::warn("{}", reason);
    }
  }
  write_eval_results(summary);
  fmt::print("{}",
             options.print_json ? format_summary_json(summary) : format_summary_text(summary));
}

}  // namespace denoise::commands
