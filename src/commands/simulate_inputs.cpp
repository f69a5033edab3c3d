#include "commands/simulate_inputs.h"

#include <algorithm>

#include "commands/output_file.h"
#include "commands/simulate_splits.h"
#include "core/error.h"
#include "core/text.h"
#include "ct/geometry.h"
#include "data/sources/lodopab_files.h"
#include "data/sources/shard_padding.h"
#include "data/transforms/value_map.h"
#include "io/collection.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

/// `is_trimmed` is whether padding slices have been removed from `stack`.
void append_stack(const io::Stack& stack, bool is_trimmed, const data::ValueRange& value_range,
                  SimulationInput& input) {
  const Extent extent = stack.reader->get_extent();
  if (extent == ct::kSinogramExtent) {
    throw InputError("{} contains sinograms ({} x {}), expected images", stack.path.string(),
                     extent.height, extent.width);
  }
  if (std::min(extent.height, extent.width) < ct::kImageSize) {
    throw InputError("{0} is {1} x {2} pixels, expected at least {3} x {3}",
                     stack.reader->describe_slice(0), extent.height, extent.width, ct::kImageSize);
  }
  const data::ValueMap value_map(value_range, stack);
  value_map.check_values(*stack.reader);
  input.stacks.push_back(stack);
  input.normalized_readers.push_back(value_map.wrap_reader(stack.reader));
  const std::string resolved_range = data::to_string(value_map.get_range());
  input.content_hasher.update(compute_content_hash(stack))
      .update(stack.reader->get_slice_count())
      .update(resolved_range);
  input.legacy_hasher.update(compute_legacy_hash(stack)).update(resolved_range);
  // Version 0.2.0 also simulated the padding slices, so its output must not match.
  if (is_trimmed) input.legacy_hasher.update("trimmed");
}

/// Preserves the splits, the slice order and the patient lists of `directory`.
SimulationInputs open_ground_truth_shards(const fs::path& directory,
                                          const data::ValueRange& value_range) {
  SimulationInputs inputs;
  for (const auto& [split_name, files] : data::LodopabDirectory(directory).splits) {
    std::map<int, io::Stack> stacks;
    for (const auto& [shard_index, path] : files.target_paths) {
      stacks.emplace(shard_index, io::Collection(path).get_stacks().front());
    }
    const std::map<int, io::Stack> untrimmed_stacks = stacks;
    data::trim_ground_truth(files, stacks);
    std::vector<data::Shard> shards;
    for (const auto& [shard_index, stack] : stacks) {
      const bool is_trimmed = stack.reader != untrimmed_stacks.at(shard_index).reader;
      append_stack(stack, is_trimmed, value_range, inputs[split_name]);
      shards.push_back({shard_index, stack.path, stack.path, stack.reader, stack.reader});
    }
    if (!shards.empty() && !files.patient_list_path.empty()) {
      inputs[split_name].patient_ids = data::read_shard_patients(shards, files.patient_list_path);
    }
  }
  return inputs;
}

SimulationInputs open_image_collection(const fs::path& input_path,
                                       const std::string& requested_split_name,
                                       const data::ValueRange& value_range) {
  const io::Collection collection(input_path);
  std::vector<io::Stack> stacks = collection.get_stacks();
  std::vector<std::string> split_names;
  SimulationInputs inputs;
  for (io::Stack& stack : stacks) {
    split_names.push_back(infer_split_name(collection.get_path(), stack.relative_path,
                                           fs::is_directory(stack.path), requested_split_name));
    const bool is_trimmed = data::trim_padding(stack);
    append_stack(stack, is_trimmed, value_range, inputs[split_names.back()]);
  }
  const std::vector<int64_t> stack_patient_ids = assign_patient_ids(stacks, split_names);
  for (size_t stack_index = 0; stack_index < stack_patient_ids.size(); ++stack_index) {
    std::vector<int64_t>& patient_ids = inputs[split_names[stack_index]].patient_ids;
    patient_ids.insert(patient_ids.end(), stacks[stack_index].reader->get_slice_count(),
                       stack_patient_ids[stack_index]);
  }
  return inputs;
}

bool is_ground_truth_shard(const fs::path& path) {
  const std::string file_name = to_lowercase(path.filename().string());
  return parse_ground_truth_split(path) &&
         (file_name.ends_with(".hdf5") || file_name.ends_with(".h5"));
}

}  // namespace

SimulationInputs open_simulation_inputs(const fs::path& input_path,
                                        const std::string& requested_split_name,
                                        const data::ValueRange& value_range) {
  if (fs::is_directory(input_path) &&
      std::ranges::any_of(io::list_files(input_path), is_ground_truth_shard)) {
    return open_ground_truth_shards(input_path, value_range);
  }
  return open_image_collection(input_path, requested_split_name, value_range);
}

}  // namespace denoise::commands
