#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "config/settings.h"
#include "ct/fbp.h"
#include "inference/input_resolver.h"
#include "inference/loaded_model.h"

namespace denoise::commands {

/// The command-line arguments that select a model. Exactly one source of weights is required.
struct ModelArguments {
  std::filesystem::path checkpoint_path;  // a checkpoint directory or a run directory
  std::filesystem::path config_path;      // a config with `model.weights`
  std::vector<std::string> overrides;     // KEY=VALUE
  bool allow_domain_shift = false;
};

/// The model of `apply` or `eval`, with its effective settings. Not thread-safe.
class ModelContext {
 public:
  /// Reads the weights immediately, because a concurrent training run may prune their checkpoint.
  /// Throws InputError unless `arguments` select exactly one weights file.
  explicit ModelContext(ModelArguments arguments);

  /// Loads a checkpoint, a run directory or a config with `model.weights` for comparison, with this
  /// model's overrides except those of the section `model`. Throws InputError if the models have
  /// different output channels.
  [[nodiscard]] ModelContext load_baseline(const std::filesystem::path& path) const;

  /// The checkpoint's settings, with defaults for host-specific keys, and then the overrides.
  [[nodiscard]] const config::Settings& get_settings() const { return settings_; }
  [[nodiscard]] const inference::LoadedModel& get_model() const { return model_; }

  /// Returns a name such as "lodopab-epoch-0040" for a checkpoint, or the file stem of imported
  /// weights.
  [[nodiscard]] const std::string& get_name() const { return name_; }

  [[nodiscard]] bool is_checkpoint() const { return !arguments_.checkpoint_path.empty(); }

  /// Hashes the layers, the weights, `inference.flips` and `data.adjacent_slice_count`.
  [[nodiscard]] std::string compute_model_id() const;

  /// Whether `--set` assigned `key`, or a key in the section `key`.
  [[nodiscard]] bool has_override(const std::string& key) const;

  /// Returns the FBP, which is created on first use. Throws InputError if the model was trained on
  /// images and no `fbp` key is overridden.
  [[nodiscard]] std::shared_ptr<const ct::Fbp> get_fbp() const;

  /// Call inference::resolve_inputs() and inference::resolve_reconstructions() with this model.
  [[nodiscard]] std::vector<inference::ModelInput> resolve_inputs(
      std::span<const io::Stack> stacks) const;
  [[nodiscard]] inference::ModelInput resolve_reconstructions(
      const std::filesystem::path& sinogram_path,
      std::shared_ptr<const io::SliceReader> images) const;

  /// Throws InputError if the checkpoint was selected from a run directory and its validation PSNR
  /// is below that of its input.
  void check_psnr_improvement() const;

 private:
  void load_checkpoint();
  void load_imported_weights();
  [[nodiscard]] inference::InputOptions get_input_options() const;

  ModelArguments arguments_;
  config::Settings settings_;
  inference::LoadedModel model_;
  std::string name_;
  bool has_fbp_options_ = true;
  mutable std::shared_ptr<const ct::Fbp> fbp_;
  std::string regression_message_;  // the error of check_psnr_improvement; empty if there is none
};

}  // namespace denoise::commands
