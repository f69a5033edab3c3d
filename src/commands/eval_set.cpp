#include "commands/eval_set.h"

#include <spdlog/spdlog.h>

#include <numeric>
#include <utility>

#include "core/error.h"
#include "data/adjacency/series_detection.h"
#include "data/checks/pair_check.h"
#include "data/sources/lodopab_source.h"
#include "data/sources/paired_image_source.h"
#include "data/sources/shard_padding.h"
#include "data/statistics/ct_histogram.h"
#include "io/collection.h"
#include "io/concat_reader.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

void set_slice_indices(EvalSet& eval_set) {
  constexpr int kSsimWindowSize = 7;
  const io::SliceReader& inputs = eval_set.inputs.get_reader();
  std::vector<int64_t>& slice_indices = eval_set.slice_indices;
  slice_indices.assign(eval_set.subset.begin(), eval_set.subset.end());
  if (slice_indices.empty()) {
    slice_indices.resize(inputs.get_slice_count());
    std::iota(slice_indices.begin(), slice_indices.end(), 0);
  }
  if (slice_indices.empty()) {
    throw InputError("the {} split of {} has no slices", eval_set.split_name,
                     eval_set.data_path.string());
  }
  for (const int64_t slice_index : slice_indices) {
    const Extent extent = inputs.get_slice_extent(slice_index);
    if (std::min(extent.height, extent.width) < kSsimWindowSize) {
      throw InputError("{0} is {1} x {2}, expected at least the SSIM window of {3} x {3}",
                       inputs.describe_slice(slice_index), extent.height, extent.width,
                       kSsimWindowSize);
    }
  }
}

/// Returns the first of "test" and "validation" that exists and was not used for training, or an
/// empty string.
std::string find_unused_split_name(const data::LodopabSource& source, bool is_training_data) {
  for (const char* split_name : {"test", "validation"}) {
    if (!source.get_directory().splits.contains(split_name)) continue;
    if (!is_training_data || split_name != source.select_training_split_name()) return split_name;
  }
  return {};
}

EvalSet open_lodopab_eval_set(const ModelContext& context, const ModelContext* baseline_context,
                              const fs::path& directory, std::string split_name) {
  data::DataOptions options = context.get_settings().data;
  std::error_code ignored_error;
  const bool is_configured_data =
      fs::equivalent(directory, options.lodopab_directory, ignored_error);
  options.lodopab_directory = directory;
  const data::LodopabSource source(options, context.get_fbp());
  const auto& split_files = source.get_directory().splits;
  if (split_name.empty()) {
    const bool is_training_data =
        is_configured_data && context.is_checkpoint() && !context.has_override("data.path");
    split_name = find_unused_split_name(source, is_training_data);
  }

  const bool selects_holdout =
      is_configured_data &&
      (split_name.empty() || (split_name == "validation" && !split_files.contains("validation")));
  if (split_name.empty()) split_name = selects_holdout ? "validation" : split_files.rbegin()->first;
  const auto open_eval_split =
      [&](const data::LodopabSource& split_source) -> data::EvaluationSplit {
    if (!selects_holdout) return split_source.open_named_split(split_name);
    return {split_source.open_split(data::Split::kValidation, std::nullopt),
            split_source.get_metadata().validation_photon_count};
  };
  data::EvaluationSplit split = open_eval_split(source);

  inference::ModelInput input = context.resolve_reconstructions(directory, split.dataset.inputs);
  const data::ValueMap value_map = input.map.get_value_map();
  EvalSet eval_set{.inputs = inference::InputSequence({std::move(input)}),
                   .targets = split.dataset.targets,
                   .target_maps = {value_map},
                   .subset = std::move(split.dataset.subset),
                   .data_path = directory,
                   .split_name = split_name,
                   .fbp_description = context.get_fbp()->get_description(),
                   .error_scale = value_map.get_width() / ct::kValuePerHu,
                   .photon_count = split.photon_count};
  set_slice_indices(eval_set);
  eval_set.patients = group_lodopab_patients(
      source.get_directory(), selects_holdout ? source.select_training_split_name() : split_name,
      eval_set.targets->get_slice_count(), eval_set.slice_indices);
  if (baseline_context != nullptr) {
    const data::LodopabSource baseline_source(options, baseline_context->get_fbp());
    eval_set.baseline_inputs.emplace(std::vector{baseline_context->resolve_reconstructions(
        directory, open_eval_split(baseline_source).dataset.inputs)});
  }
  return eval_set;
}

/// For the value range 0..1, requires attenuation units in `model.domain` or a soft-tissue peak in
/// the histogram of `input`.
bool is_on_lodopab_scale(const inference::LoadedModel& model, const inference::ModelInput& input) {
  constexpr int64_t kSampleSliceCount = 8;
  const data::ValueMap& value_map = input.map.get_value_map();
  if (value_map != data::ValueMap()) return value_map.is_hounsfield();
  if (model.graph.get_output_channel_count() == 3) return false;  // RGB
  return (model.domain && model.domain->units == inference::ModelDomain::kAttenuation) ||
         data::has_soft_tissue_peak(data::sample_images(*input.stack.reader, kSampleSliceCount),
                                    {});
}

/// Normalizes each target with the value range that the model selected for its input, and checks
/// the normalized pairs. Returns the value maps of the targets.
std::vector<data::ValueMap> resolve_target_maps(const std::vector<inference::ModelInput>& inputs,
                                                const std::vector<io::Stack>& targets,
                                                const data::DataOptions& options) {
  std::vector<data::ValueMap> target_maps;
  std::vector<std::shared_ptr<const io::SliceReader>> normalized_inputs;
  std::vector<std::shared_ptr<const io::SliceReader>> normalized_targets;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const inference::ModelInput& input = inputs[index];
    const io::Stack& target = targets[index];
    const data::ValueMap& target_map = target_maps.emplace_back(input.value_range, target);
    if (index == 0 || target.storage_type != targets[index - 1].storage_type) {
      target_map.check_values(*target.reader);
    }
    normalized_inputs.push_back(input.map.get_value_map().wrap_reader(input.stack.reader));
    normalized_targets.push_back(target_map.wrap_reader(target.reader));
  }
  data::Dataset dataset{std::make_shared<io::ConcatReader>(std::move(normalized_inputs)),
                        std::make_shared<io::ConcatReader>(std::move(normalized_targets))};
  data::check_pairs(dataset, options, data::PairUsage::kEvaluation);
  return target_maps;
}

/// The images to score, before a model interprets their values.
struct ImageSelection {
  data::PairedStacks stacks;  // without targets, `targets` repeats `inputs`
  data::DataOptions options;  // `inputs_path` and `patient_list_path` describe `stacks`
  std::string split_name;
  std::vector<int32_t> subset{};
};

ImageSelection select_unpaired_images(const data::DataOptions& options,
                                      const std::string& split_name) {
  spdlog::info("`data.targets` is not set, so the noise and the bias are measured");
  std::vector<io::Stack> stacks =
      io::Collection(options.inputs_path, options.input_channel_count).get_stacks();
  for (io::Stack& stack : stacks) data::trim_padding(stack);
  return {{stacks, stacks}, options, split_name.empty() ? "given" : split_name};
}

/// Selects the pair that `--set data.inputs` specifies, or else a split of the configured pairs.
ImageSelection select_images(const ModelContext& context, std::string split_name) {
  data::DataOptions options = context.get_settings().data;
  const bool is_overridden = context.has_override("data.inputs");
  if (is_overridden) {
    options.selection_version = data::DataOptions().selection_version;
    if (!context.has_override("data.patients")) options.patient_list_path.clear();
    // The targets of a training run do not belong to other inputs.
    if (context.is_checkpoint() && !context.has_override("data.targets"))
      options.targets_path.clear();
  }
  if (options.targets_path.empty()) return select_unpaired_images(options, split_name);
  const data::PairedImageSource source(options);
  if (!is_overridden && !split_name.empty() && split_name != "train" &&
      split_name != "validation") {
    throw InputError(
        "paired images have no {} split; specify the pair to score with --set data.inputs=PATH "
        "--set data.targets=PATH",
        split_name);
  }
  const bool scores_all_slices =
      is_overridden || (split_name.empty() && source.uses_holdout() && !context.is_checkpoint());
  const bool is_validation = !scores_all_slices && split_name != "train";
  const data::Split split = is_validation ? data::Split::kValidation : data::Split::kTrain;
  // "given" appears in the summary and in the name of the output directory.
  if (split_name.empty()) split_name = is_validation ? "validation" : "given";
  if (is_validation && !source.uses_holdout()) {
    options.inputs_path = options.validation_inputs_path;
    options.patient_list_path.clear();
  }
  ImageSelection selection{source.open_stacks(split), options, split_name};
  if (!scores_all_slices && source.uses_holdout()) {
    selection.subset = source.open_split(split, std::nullopt).subset;
  }
  return selection;
}

std::vector<inference::ModelInput> resolve_selection(const ModelContext& context,
                                                     const ImageSelection& selection) {
  std::vector<inference::ModelInput> inputs = context.resolve_inputs(selection.stacks.inputs);
  data::DataOptions options = selection.options;
  options.adjacent_slice_count = context.get_settings().data.adjacent_slice_count;
  if (options.adjacent_slice_count > 0) {
    inference::attach_neighbors(
        inputs,
        data::detect_series(selection.stacks, options).restrict_to_subset(selection.subset));
  }
  return inputs;
}

EvalSet open_image_eval_set(const ModelContext& context, const ModelContext* baseline_context,
                            const std::string& split_name) {
  const ImageSelection selection = select_images(context, split_name);
  const data::DataOptions& options = selection.options;
  EvalSet eval_set{.inputs = inference::InputSequence(resolve_selection(context, selection)),
                   .targets = nullptr,
                   .target_maps = {},
                   .subset = selection.subset,
                   .data_path = options.inputs_path,
                   .split_name = selection.split_name};
  const std::vector<inference::ModelInput>& inputs = eval_set.inputs.get_inputs();
  if (!options.targets_path.empty()) {
    eval_set.targets = inference::join_stacks(selection.stacks.targets);
    eval_set.target_maps = resolve_target_maps(inputs, selection.stacks.targets, options);
  }
  eval_set.value_description = inputs.front().description;
  eval_set.is_hounsfield = is_on_lodopab_scale(context.get_model(), inputs.front());
  if (!eval_set.is_hounsfield)
    eval_set.error_scale = inputs.front().map.get_value_map().get_width();
  set_slice_indices(eval_set);
  eval_set.patients =
      group_image_patients(selection.stacks, options.patient_list_path, eval_set.slice_indices);
  if (baseline_context != nullptr) {
    eval_set.baseline_inputs.emplace(resolve_selection(*baseline_context, selection));
  }
  return eval_set;
}

}  // namespace

std::optional<data::HuScale> EvalSet::find_hu_scale(size_t input_index) const {
  const inference::InferenceMap& map = inputs.get_inputs()[input_index].map;
  if (map.is_ct()) return map.get_hu_scale();
  if (!is_hounsfield) return std::nullopt;
  // The stored values are on LoDoPaB-CT's scale.
  const data::ValueMap& value_map = map.get_value_map();
  return data::HuScale(value_map.normalize(ct::normalize_hu(0)),
                       ct::kValuePerHu / value_map.get_width());
}

EvalSet open_eval_set(const ModelContext& context, const ModelContext* baseline_context,
                      const fs::path& data_directory, const std::string& split_name) {
  const data::DataOptions& options = context.get_settings().data;
  if (data_directory.empty() && options.is_paired() && !context.has_override("data.path")) {
    return open_image_eval_set(context, baseline_context, split_name);
  }
  const fs::path directory = data_directory.empty() ? options.lodopab_directory : data_directory;
  if (directory.empty()) {
    throw InputError("`data.path` is not set; specify the data to score with --data DIRECTORY");
  }
  return open_lodopab_eval_set(context, baseline_context, directory, split_name);
}

}  // namespace denoise::commands
