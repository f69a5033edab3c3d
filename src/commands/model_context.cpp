#include "commands/model_context.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "checkpoint/checkpoint_store.h"
#include "config/json_settings.h"
#include "config/layers.h"
#include "config/load.h"
#include "core/error.h"
#include "core/hasher.h"
#include "distributed/communicator.h"
#include "engine/device.h"

namespace denoise::commands {
namespace {

/// Restores the defaults of the keys that are specific to the host that trained the model.
void reset_host_settings(config::Settings& settings) {
  const engine::EngineOptions defaults;
  settings.engine.device = defaults.device;
  settings.engine.precision = defaults.precision;
  settings.engine.thread_count = defaults.thread_count;
  settings.engine.memory_budget = defaults.memory_budget;
  settings.engine.execution_mode = defaults.execution_mode;
  settings.data.cache_directory.reset();
  settings.data.staging_directory.reset();
}

/// Whether `assignment` sets `key`, or a key in the section `key`.
bool assigns_key(const std::string& assignment, const std::string& key) {
  const std::string assigned_key = assignment.substr(0, assignment.find_first_of(" ="));
  return assigned_key == key || assigned_key.starts_with(key + ".");
}

}  // namespace

ModelContext::ModelContext(ModelArguments arguments) : arguments_(std::move(arguments)) {
  if (is_checkpoint()) {
    load_checkpoint();
  } else {
    load_imported_weights();
  }
  model_.graph = settings_.model.graph;
}

ModelContext ModelContext::load_baseline(const std::filesystem::path& path) const {
  ModelArguments arguments{{}, {}, arguments_.overrides, arguments_.allow_domain_shift};
  (std::filesystem::is_regular_file(path) ? arguments.config_path : arguments.checkpoint_path) =
      path;
  std::erase_if(arguments.overrides,
                [](const std::string& assignment) { return assigns_key(assignment, "model"); });
  ModelContext baseline(std::move(arguments));
  const int channel_count = baseline.model_.graph.get_output_channel_count();
  if (channel_count != model_.graph.get_output_channel_count()) {
    throw InputError("--baseline {} has {} output channels, expected {} like the evaluated model",
                     path.string(), channel_count, model_.graph.get_output_channel_count());
  }
  return baseline;
}

void ModelContext::load_imported_weights() {
  settings_ = config::load_settings(arguments_.config_path, arguments_.overrides);
  if (!settings_.model.weights_path) {
    throw InputError(
        "no model specified; expected --checkpoint DIRECTORY, or --config FILE with "
        "`model.weights`");
  }
  const std::filesystem::path& weights_path = *settings_.model.weights_path;
  if (!std::filesystem::is_regular_file(weights_path)) {
    throw InputError("`model.weights` is {}, which is not an existing file", weights_path.string());
  }
  model_.weights = inference::read_weights(weights_path);
  name_ = weights_path.stem().string();
  spdlog::info("{} has no stored training domain, so no domain check is possible",
               weights_path.string());
}

void ModelContext::load_checkpoint() {
  if (!arguments_.config_path.empty() || has_override("model.weights")) {
    throw InputError("--checkpoint cannot be combined with --config or `model.weights`");
  }
  const checkpoint::Checkpoint selected_checkpoint = checkpoint::find_checkpoint(
      arguments_.checkpoint_path, checkpoint::CheckpointSelection::kBest,
      [this](const checkpoint::Checkpoint& candidate_checkpoint) {
        model_.weights =
            inference::read_weights(candidate_checkpoint.directory / checkpoint::kModelFile);
      });
  settings_ = config::load_checkpoint_settings(selected_checkpoint);
  if (const auto& score = selected_checkpoint.score;
      !selected_checkpoint.is_named_directly && score && score->is_worse_than_input()) {
    regression_message_ = fmt::format(
        "the best checkpoint of {} is worse than its input: validation PSNR {:.2f} dB, input PSNR "
        "{:.2f} dB. Continue training, or pass `--checkpoint {}` to override this check",
        arguments_.checkpoint_path.string(), score->val_psnr, score->input_psnr,
        selected_checkpoint.directory.string());
  }
  spdlog::info("Loaded {}", selected_checkpoint.directory.string());
  name_ = settings_.output_directory.filename().string() + "-" +
          selected_checkpoint.directory.filename().string();

  const checkpoint::TrainProgress& progress = selected_checkpoint.progress;
  model_.domain = {progress.domain, data::ValueMap(data::parse_value_range(progress.value_range))};
  if (progress.has_slice_fingerprints()) {
    model_.training_fingerprints.emplace(progress.slice_fingerprints);
  }

  // A run on paired images does not use its `fbp` settings.
  if (settings_.data.is_paired()) settings_.fbp = {};
  has_fbp_options_ = !settings_.data.is_paired() || has_override("fbp");
  reset_host_settings(settings_);
  config::apply_overrides(settings_, arguments_.overrides);
}

std::string ModelContext::compute_model_id() const {
  Hasher hasher;
  hasher.update(config::format_layers(model_.graph)).update(model_.weights.checksum);
  if (settings_.inference.use_flips) hasher.update("flips");
  if (settings_.data.adjacent_slice_count > 0) hasher.update(settings_.data.adjacent_slice_count);
  return hasher.get_hex_digest();
}

bool ModelContext::has_override(const std::string& key) const {
  return std::ranges::any_of(arguments_.overrides, [&](const std::string& assignment) {
    return assigns_key(assignment, key);
  });
}

std::shared_ptr<const ct::Fbp> ModelContext::get_fbp() const {
  if (!has_fbp_options_) {
    throw InputError(
        "{} was trained on images, so it has no FBP settings for sinograms; specify the settings "
        "that produced its training images, for example --set fbp.ramp=odl",
        model_.weights.path.parent_path().string());
  }
  if (!fbp_) {
    const distributed::SingleProcessCommunicator communicator;
    fbp_ = ct::create_fbp(settings_.fbp,
                          engine::select_gpu_index(settings_.engine.device, communicator));
  }
  return fbp_;
}

inference::InputOptions ModelContext::get_input_options() const {
  return {.value_range = settings_.data.value_range,
          .is_value_range_explicit = has_override("data.values"),
          .allow_domain_shift = arguments_.allow_domain_shift,
          .get_fbp = [this] { return get_fbp(); }};
}

std::vector<inference::ModelInput> ModelContext::resolve_inputs(
    std::span<const io::Stack> stacks) const {
  return inference::resolve_inputs(model_, get_input_options(), stacks);
}

inference::ModelInput ModelContext::resolve_reconstructions(
    const std::filesystem::path& sinogram_path,
    std::shared_ptr<const io::SliceReader> images) const {
  return inference::resolve_reconstructions(model_, get_input_options(), sinogram_path,
                                            std::move(images));
}

void ModelContext::check_psnr_improvement() const {
  if (!regression_message_.empty()) throw InputError("{}", regression_message_);
}

}  // namespace denoise::commands
