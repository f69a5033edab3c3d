#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ct/fbp.h"
#include "data/options.h"
#include "inference/loaded_model.h"
#include "inference/model_input.h"

// Selects the value mapping of a model's inputs, and checks them against its training domain.
namespace denoise::inference {

struct InputOptions {
  data::ValueRange value_range;          // `data.values`
  bool is_value_range_explicit = false;  // true: takes precedence over the training range
  bool allow_domain_shift = false;       // true: a domain mismatch is a warning
  std::function<std::shared_ptr<const ct::Fbp>()> get_fbp;  // called only for sinograms
};

/// Whether `stack` has the data type and extent of LoDoPaB-CT's observations.
bool has_sinograms(const io::Stack& stack);

/// Returns one input per stack; reads a few slices of each. Throws InputError for a domain
/// mismatch, and for values that the mapping would clip entirely.
std::vector<ModelInput> resolve_inputs(const LoadedModel& model, const InputOptions& options,
                                       std::span<const io::Stack> stacks);

/// Like resolve_inputs for `images` that `options.get_fbp()` reconstructs from `sinogram_path`.
ModelInput resolve_reconstructions(const LoadedModel& model, const InputOptions& options,
                                   const std::filesystem::path& sinogram_path,
                                   std::shared_ptr<const io::SliceReader> images);

}  // namespace denoise::inference
