#include "commands/init.h"

#include <algorithm>
#include <cctype>

#include "config/load.h"
#include "config/schema.h"
#include "config/yaml_writer.h"
#include "core/error.h"
#include "core/format.h"
#include "data/sources/factory.h"
#include "platform/files.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSchemaFileName = "denoise-train.schema.json";

// Below this training slice count, an epoch has too few steps for lodopab.yaml to converge.
constexpr int64_t kMinFullTrainingSliceCount = 1000;

/// Loads the built-in config `config_name`, and applies the paths and overrides of `options`.
config::Settings create_initial_settings(const InitOptions& options,
                                         const std::string& config_name) {
  config::Settings settings = config::load_builtin_settings(config_name);
  const auto set_path = [&settings](const std::string& key, const fs::path& path) {
    config::apply_override(settings, key + "=" + path.string());
  };
  const bool is_paired = !options.targets_path.empty();
  set_path("data.path", is_paired ? "" : options.data_path);
  set_path("data.inputs", is_paired ? options.data_path : "");
  set_path("data.targets", options.targets_path);
  if (is_paired) settings.fbp = {};
  set_path("output", options.config_path.parent_path() / "runs" / options.config_path.stem());
  config::apply_overrides(settings, options.overrides);
  return settings;
}

/// Opening a source reconstructs no slice, so it needs no GPU.
std::shared_ptr<const data::DataSource> open_initial_source(const InitOptions& options) {
  const config::Settings settings = create_initial_settings(options, "lodopab.yaml");
  return data::open_data_source(settings.data, {.fbp = settings.fbp, .seed = settings.seed});
}

/// Opens the data as grayscale or else as RGB, in which case it adds an override to `options`. If
/// both fail, throws the first error.
std::shared_ptr<const data::DataSource> open_grayscale_or_rgb_source(InitOptions& options) {
  const config::Settings settings = create_initial_settings(options, "lodopab.yaml");
  try {
    return open_initial_source(options);
  } catch (const InputError& grayscale_error) {
    if (settings.model.input_channel_count || !settings.data.is_paired()) throw;
    options.overrides.push_back(
        fmt::format("model.input_channel_count={}", 3 * settings.data.get_stacked_slice_count()));
    try {
      return open_initial_source(options);
    } catch (const InputError&) {
      throw InputError("{}", grayscale_error.what());
    }
  }
}

/// Images of mixed sizes require patches, and a patch must fit in every image.
int select_patch_size(const data::Dataset& dataset, int requested_patch_size) {
  constexpr int kMixedExtentPatchSize = 128;
  const Extent first_extent = dataset.get_slice_extent(0);
  int min_side_length = kMaxImageSide;
  for (int64_t slice_index = 0; slice_index < dataset.size(); ++slice_index) {
    const Extent extent = dataset.get_slice_extent(slice_index);
    min_side_length = std::min({min_side_length, extent.height, extent.width});
    if (requested_patch_size == 0 && extent != first_extent)
      requested_patch_size = kMixedExtentPatchSize;
  }
  return std::min(requested_patch_size, min_side_length);
}

std::string quote_shell_argument(const std::string& argument) {
  const auto is_safe_character = [](unsigned char character) {
    return std::isalnum(character) != 0 ||
           std::string_view("./_-").find(character) != std::string::npos;
  };
  if (std::ranges::all_of(argument, is_safe_character)) return argument;
  std::string quoted_argument = "'";
  for (const char character : argument) {
    quoted_argument += character == '\'' ? R"('\'')" : std::string(1, character);
  }
  return quoted_argument + "'";
}

}  // namespace

void write_initial_config(const InitOptions& options) {
  const fs::path& config_path = options.config_path;
  if (fs::exists(config_path)) {
    throw InputError("{} exists; remove it, or choose another --output", config_path.string());
  }
  if (!fs::is_directory(fs::absolute(config_path).parent_path())) {
    throw InputError("directory {} does not exist; choose another --output",
                     config_path.parent_path().string());
  }
  InitOptions resolved_options = options;
  const auto source = open_grayscale_or_rgb_source(resolved_options);
  const data::Dataset training_dataset = source->open_split(data::Split::kTrain, std::nullopt);
  const data::Dataset validation_dataset =
      source->open_split(data::Split::kValidation, std::nullopt);

  const std::string config_name =
      training_dataset.size() < kMinFullTrainingSliceCount ? "quick.yaml" : "lodopab.yaml";
  config::Settings settings = create_initial_settings(resolved_options, config_name);
  settings.data.patch_size = select_patch_size(training_dataset, settings.data.patch_size);

  platform::write_file_atomically(config_path.parent_path() / kSchemaFileName,
                                  config::format_json_schema());
  platform::write_file_atomically(
      config_path, fmt::format("# yaml-language-server: $schema={}\n#\n"
                               "# Based on {}, for {} and {}.\n"
                               "# A key that is commented out shows its default.\n{}",
                               kSchemaFileName, config_name,
                               format_count(training_dataset.size(), "training slice"),
                               format_count(validation_dataset.size(), "validation slice"),
                               config::to_commented_yaml(settings)));
  fmt::print("Wrote {}, based on {}. To train:\n  denoise-train --config {}\n",
             config_path.string(), config_name, quote_shell_argument(config_path));
}

}  // namespace denoise::commands
