#include "commands/apply_jobs.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "commands/apply_channels.h"
#include "core/error.h"
#include "core/text.h"
#include "data/adjacency/series_detection.h"
#include "data/sources/lodopab_files.h"
#include "data/sources/shard_padding.h"
#include "io/collection.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kObservationPrefix = "observation_";
constexpr std::string_view kChallengePrefix = "observation_challenge_";
constexpr int64_t kChallengeSliceCount = 3678;

std::string get_lowercase_name(const fs::path& path) {
  return to_lowercase(path.filename().string());
}

bool is_challenge_shard(const io::Stack& stack) {
  return inference::has_sinograms(stack) &&
         get_lowercase_name(stack.path).starts_with(kChallengePrefix);
}

struct ApplyInputs {
  fs::path root_path;  // the input file or directory, without a `:NAME` suffix
  std::vector<io::Stack> stacks;
};

ApplyInputs open_apply_inputs(const ApplyOptions& options, int channel_count) {
  if (options.split_name.empty()) {
    const io::Collection collection(options.input_path, channel_count);
    return {collection.get_path(), collection.get_stacks()};
  }
  const data::LodopabDirectory directory(options.input_path);
  const auto split = directory.splits.find(options.split_name);
  if (split == directory.splits.end() || split->second.observation_paths.empty()) {
    throw InputError(
        "--part is `{0}`, but {1} contains no observation_{0}_NNN.hdf5; expected challenge, test, "
        "validation or train, as downloaded by `scripts/fetch-lodopab`{2}",
        options.split_name, options.input_path.string(), directory.archive_hint);
  }
  ApplyInputs inputs{options.input_path, {}};
  for (const auto& [shard_index, path] : split->second.observation_paths) {
    inputs.stacks.push_back(io::Collection(path, channel_count).get_stacks().front());
  }
  return inputs;
}

/// Excludes earlier outputs and, if there are sinograms, LoDoPaB-CT's ground-truth files.
void filter_apply_inputs(ApplyInputs& inputs, const fs::path& output_path) {
  auto& [root_path, stacks] = inputs;
  if (is_within_directory(output_path, root_path)) {
    if (is_within_directory(root_path, output_path)) {
      throw InputError("output {} is the input, which is never overwritten; choose another path",
                       output_path.string());
    }
    std::erase_if(stacks, [&](const io::Stack& stack) {
      return is_within_directory(stack.path, output_path);
    });
  }
  if (std::ranges::any_of(stacks, inference::has_sinograms)) {
    const size_t skipped_file_count = std::erase_if(stacks, [](const io::Stack& stack) {
      return get_lowercase_name(stack.path).starts_with("ground_truth_");
    });
    if (skipped_file_count > 0) spdlog::info("Skipping {} ground-truth files", skipped_file_count);
  }
  if (stacks.empty()) {
    throw InputError("{} contains no slices outside the output directory {}", root_path.string(),
                     output_path.string());
  }
}

/// The challenge's validator parses a shard index from every HDF5 file name in a submission.
void check_challenge_inputs(const ApplyInputs& inputs, const fs::path& output_directory) {
  int64_t slice_count = 0;
  for (const io::Stack& stack : inputs.stacks) {
    slice_count += is_challenge_shard(stack) ? stack.reader->get_slice_count() : 0;
  }
  if (slice_count == 0) return;
  const auto other_stack = std::ranges::find_if_not(inputs.stacks, is_challenge_shard);
  if (other_stack != inputs.stacks.end()) {
    throw InputError(
        "{} contains both the challenge split and {}, whose outputs must not be mixed in {}; add "
        "`--part challenge` for a submission, or `--part test`, `validation` or `train`",
        inputs.root_path.string(), other_stack->path.filename().string(),
        output_directory.string());
  }
  if (slice_count < kChallengeSliceCount) {
    spdlog::warn("the challenge split has {} slices, but a submission requires {}", slice_count,
                 kChallengeSliceCount);
  }
}

void check_output_extension(const io::Stack& source, const fs::path& output_path) {
  const std::string extension = io::get_lowercase_extension(output_path);
  const auto& format_extensions = source.format->extensions;
  if (extension.empty() || extension == io::get_lowercase_extension(source.path) ||
      std::ranges::count(format_extensions, extension) > 0) {
    return;
  }
  throw InputError("output {} must have the format of its input {} ({}); expected {}",
                   output_path.string(), source.path.string(), source.format->name,
                   io::remove_extension(output_path).concat(format_extensions.front()).string());
}

/// Renames LoDoPaB-CT's observation files as the challenge requires. Other paths are unchanged.
fs::path rename_observations(fs::path relative_path) {
  const std::string name = get_lowercase_name(relative_path);
  if (name.starts_with(kChallengePrefix)) {
    return fs::path("reco_" + name.substr(kChallengePrefix.size())).replace_extension(".hdf5");
  }
  if (name.starts_with(kObservationPrefix)) {
    relative_path.replace_filename("reco_" + name.substr(kObservationPrefix.size()));
  }
  return relative_path;
}

/// Derives the output path of each input file from the IN and OUT arguments.
struct OutputPathMapper {
  fs::path input_directory;
  fs::path output_path;
  bool is_output_file;  // false: `output_path` is a directory

  [[nodiscard]] fs::path map_path(const io::Stack& file, bool is_sinogram) const {
    if (is_output_file) {
      check_output_extension(file, output_path);
      return output_path;
    }
    const fs::path relative_path = file.path.lexically_relative(input_directory);
    return output_path / (is_sinogram ? rename_observations(relative_path) : relative_path);
  }
};

OutputFile::ProvenanceStorage select_provenance_storage(const io::Stack& stack) {
  using enum OutputFile::ProvenanceStorage;
  if (stack.storage_type == io::StorageType::kHounsfield) return kDicom;
  return stack.format->name == "HDF5" ? kHdf5 : kSidecar;
}

/// The status of a file that version 0.2.0 wrote for the same input and model.
enum class LegacyStatus : uint8_t {
  kValid,
  kStale,            // the expected slices, with incorrect values
  kDifferentSlices,  // 0.2.0 read other slices from this input
};

/// `stack` is the input as stored, and `is_trimmed` is whether it had padding rows.
LegacyStatus classify_legacy_output(const ApplyJob& job, const io::Stack& stack, bool is_trimmed) {
  // Version 0.2.0 read padding rows as slices, and always used the first axis as the slice axis.
  if (is_trimmed || stack.layout.has_slices_last()) return LegacyStatus::kDifferentSlices;
  // Version 0.2.0 read only the first slice of some TIFF stacks.
  const fs::path& output_path = job.output.path;
  if (stack.format->name == "TIFF" && stack.reader->get_slice_count() > 1 &&
      fs::is_regular_file(output_path) && !fs::is_empty(output_path) &&
      io::Collection(output_path).get_reader()->get_slice_count() !=
          stack.reader->get_slice_count()) {
    return LegacyStatus::kDifferentSlices;
  }
  // Version 0.2.0 did not denoise pixels below -1001 HU.
  const bool is_hounsfield = job.input.map.get_value_map().is_hounsfield() ||
                             stack.storage_type == io::StorageType::kHounsfield;
  return is_hounsfield ? LegacyStatus::kStale : LegacyStatus::kValid;
}

/// Returns one job per file. The wording of the provenance is fixed, because outputs store it.
std::vector<ApplyJob> create_file_jobs(const ModelContext& context, const fs::path& input_path,
                                       std::vector<io::Stack> stacks,
                                       const OutputPathMapper& path_mapper) {
  std::vector<bool> is_trimmed;
  is_trimmed.reserve(stacks.size());
  for (io::Stack& stack : stacks) {
    if (inference::has_sinograms(stack)) {
      data::check_no_adjacent_sinograms(stack.path,
                                        context.get_settings().data.adjacent_slice_count);
    }
    is_trimmed.push_back(data::trim_padding(stack));
  }
  std::vector<inference::ModelInput> inputs = context.resolve_inputs(stacks);
  configure_channels(context, input_path, inputs);
  std::vector<std::string> content_hashes(stacks.size());
  std::ranges::transform(stacks, content_hashes.begin(), compute_content_hash);
  const std::vector<std::string> neighbor_descriptions = describe_neighbors(inputs, content_hashes);
  const std::string model_id = context.compute_model_id();
  std::vector<ApplyJob> jobs;
  for (size_t index = 0; index < stacks.size(); ++index) {
    const io::Stack& stack = stacks[index];
    const inference::ModelInput& input = inputs[index];
    const std::string method_description =
        fmt::format("Denoised for research by model {}; {}", model_id, input.description);
    OutputFile output{.path = {},
                      .provenance = method_description,
                      .provenance_storage = select_provenance_storage(stack)};
    if (!input.domain_shift.empty()) {
      output.sidecar_comment = fmt::format(
          "outside the training domain ({}), with --allow-domain-shift", input.domain_shift);
      output.provenance += "; " + output.sidecar_comment;
    }
    output.provenance +=
        fmt::format(" [content {}]{}", content_hashes[index], neighbor_descriptions[index]);
    const std::string legacy_provenance =
        fmt::format("{} [{}]", method_description, compute_legacy_hash(stack));

    for (inference::ModelInput& file_input : split_input_by_file(input)) {
      output.path = path_mapper.map_path(file_input.stack, inference::has_sinograms(stack));
      ApplyJob job{std::move(file_input), output};
      const LegacyStatus status = classify_legacy_output(job, stack, is_trimmed[index]);
      if (status != LegacyStatus::kDifferentSlices)
        job.output.legacy_provenance = legacy_provenance;
      job.output.is_legacy_stale = status == LegacyStatus::kStale;
      jobs.push_back(std::move(job));
    }
  }
  return jobs;
}

}  // namespace

std::vector<ApplyJob> create_apply_jobs(const ModelContext& context, const ApplyOptions& options) {
  const fs::path& output_path = options.output_path;
  ApplyInputs inputs = open_apply_inputs(options, context.get_settings().data.input_channel_count);
  filter_apply_inputs(inputs, output_path);

  if (!fs::is_directory(inputs.root_path)) {
    const bool is_output_file = output_path.has_filename() && !fs::is_directory(output_path);
    std::vector<ApplyJob> jobs =
        create_file_jobs(context, options.input_path, std::move(inputs.stacks),
                         {inputs.root_path.parent_path(), output_path, is_output_file});
    acquire_output_file(jobs.front().output);
    return jobs;
  }

  check_challenge_inputs(inputs, output_path);
  std::vector<ApplyJob> jobs =
      create_file_jobs(context, options.input_path, std::move(inputs.stacks),
                       {inputs.root_path, output_path, /*is_output_file=*/false});
  std::vector<OutputFile*> outputs;
  outputs.reserve(jobs.size());
  for (ApplyJob& job : jobs) outputs.push_back(&job.output);
  acquire_output_directory(output_path, outputs);
  return jobs;
}

}  // namespace denoise::commands
