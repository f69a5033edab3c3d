#include "commands/apply_channels.h"

#include <spdlog/spdlog.h>

#include <map>
#include <system_error>

#include "core/error.h"
#include "core/format.h"
#include "core/hasher.h"
#include "data/adjacency/series_detection.h"
#include "io/dicom/file_reader.h"
#include "io/dicom/series.h"

namespace denoise::commands {
namespace {

void set_output_channel_count(io::Stack& stack, int channel_count) {
  const int input_count = stack.reader->get_channel_count();
  if (!stack.format->has_channel_axis && channel_count != 1 && channel_count != input_count) {
    throw InputError(
        "the model has {} output channels, but the output for {} must be {} with {}; convert the "
        "input to NumPy, PyTorch or HDF5",
        channel_count, stack.path.string(), stack.format->name,
        format_count(input_count, "channel"));
  }
  stack.output_channel_count = channel_count;
}

}  // namespace

void configure_channels(const ModelContext& context, const std::filesystem::path& input_path,
                        std::span<inference::ModelInput> inputs) {
  data::DataOptions options = context.get_settings().data;
  std::vector<io::Stack> stacks;
  for (inference::ModelInput& input : inputs) {
    set_output_channel_count(input.stack, options.target_channel_count);
    stacks.push_back(input.stack);
  }
  if (options.adjacent_slice_count == 0) return;

  std::error_code ignored_error;
  const bool is_configured_input =
      std::filesystem::weakly_canonical(std::filesystem::absolute(input_path), ignored_error) ==
      std::filesystem::weakly_canonical(options.inputs_path, ignored_error);
  if (!options.patient_list_path.empty() && !is_configured_input &&
      !context.has_override("data.patients")) {
    spdlog::warn(
        "the model's `data.patients` does not describe {}; if a file contains several patients, "
        "add --set data.patients=FILE to separate their slices",
        input_path.string());
    options.patient_list_path.clear();
  }
  data::SliceAdjacency adjacency = data::detect_series({stacks, stacks}, options);
  int64_t isolated_count = 0;
  for (const int64_t index : adjacency.list_series_offsets()) {
    isolated_count += adjacency.find_neighbor(index, 1) == index ? 1 : 0;
  }
  if (isolated_count > 0) {
    spdlog::warn(
        "the model reads adjacent slices, but none are known for {}; each is used as its own "
        "neighbor",
        format_count(isolated_count, "slice"));
  }
  inference::attach_neighbors(inputs, std::move(adjacency));
}

std::vector<std::string> describe_neighbors(std::span<const inference::ModelInput> inputs,
                                            std::span<const std::string> content_hashes) {
  std::vector<std::string> descriptions(inputs.size());
  if (!inputs.front().neighbors) return descriptions;
  std::vector<size_t> input_indices;  // of each slice
  for (size_t index = 0; index < inputs.size(); ++index) {
    input_indices.insert(input_indices.end(), inputs[index].neighbors->indices.size(), index);
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    const data::SliceAdjacency& adjacency = *inputs[index].neighbors->adjacency;
    const int radius = adjacency.get_adjacent_slice_count();
    Hasher hasher;
    for (const int64_t slice_index : inputs[index].neighbors->indices) {
      for (int offset = -radius; offset <= radius; ++offset) {
        const int64_t neighbor_index = adjacency.find_neighbor(slice_index, offset);
        hasher.update(content_hashes[input_indices[neighbor_index]])
            .update(neighbor_index - slice_index);
      }
    }
    descriptions[index] = fmt::format(" [neighbors {}]", hasher.get_hex_digest());
  }
  return descriptions;
}

std::vector<inference::ModelInput> split_input_by_file(const inference::ModelInput& input) {
  if (input.stack.format->name != "DICOM") return {input};
  // A series is in the order of its positions, which is not that of its files or their frames.
  std::map<const io::SliceReader*, std::vector<int64_t>> indices_by_file;
  for (int64_t index = 0; input.neighbors && index < std::ssize(input.neighbors->indices);
       ++index) {
    const auto [file, frame_index] = io::locate_frame(input.stack, index);
    std::vector<int64_t>& indices = indices_by_file[file];
    indices.resize(file->get_slice_count());
    indices[frame_index] = input.neighbors->indices[index];
  }
  std::vector<inference::ModelInput> file_inputs;
  for (const io::Stack& file : io::split_by_file(input.stack)) {
    file_inputs.push_back(
        {file, input.value_range, input.map, input.description, input.domain_shift});
    if (!input.neighbors) continue;
    file_inputs.back().neighbors = {input.neighbors->slices, input.neighbors->adjacency,
                                    indices_by_file.at(file.reader.get())};
  }
  return file_inputs;
}

}  // namespace denoise::commands
