#include "data/adjacency/series_detection.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "core/error.h"
#include "core/format.h"
#include "core/text.h"
#include "data/adjacency/similarity_check.h"
#include "data/patients/name_tokens.h"
#include "data/patients/patient_list.h"
#include "data/statistics/image_statistics.h"
#include "io/concat_reader.h"
#include "io/hdf5/reader.h"

namespace denoise::data {
namespace {

/// The slices of one file, DICOM series, NIfTI volume or HDF5 dataset.
struct Volume {
  std::filesystem::path name;
  int64_t slice_count = 0;
  io::StorageType storage_type = io::StorageType::kFloat;
};

std::vector<Volume> list_volumes(const io::Stack& stack) {
  const int64_t slice_count = stack.reader->get_slice_count();
  const std::vector<int64_t>& offsets = stack.sample_offsets;
  if (offsets.empty()) {
    return std::vector(stack.volume_count,
                       Volume{stack.path, slice_count / stack.volume_count, stack.storage_type});
  }
  const std::vector<std::string> names = io::list_sample_names(stack);
  std::vector<Volume> volumes;
  for (size_t index = 0; index < offsets.size(); ++index) {
    const int64_t end_index = index + 1 < offsets.size() ? offsets[index + 1] : slice_count;
    volumes.push_back({stack.path.string() + "/" + names.at(index), end_index - offsets[index],
                       stack.storage_type});
  }
  return volumes;
}

/// Whether both are single images in one directory, with names such as "a_9.png" and "a_10.png".
bool is_next_image(const Volume& previous, const Volume& volume) {
  if (previous.slice_count != 1 || volume.slice_count != 1 ||
      previous.storage_type != volume.storage_type ||
      previous.name.parent_path() != volume.name.parent_path()) {
    return false;
  }
  std::vector<std::string> previous_tokens = tokenize_name(previous.name.filename().string());
  const std::vector<std::string> tokens = tokenize_name(volume.name.filename().string());
  const auto [previous_token, token] = std::ranges::mismatch(previous_tokens, tokens);
  if (previous_token == previous_tokens.end() || token == tokens.end() ||
      !is_number_token(*previous_token) || !is_number_token(*token) ||
      parse_number(*token) != parse_number(*previous_token).value_or(NAN) + 1) {
    return false;
  }
  *previous_token = *token;
  return previous_tokens == tokens;
}

/// Returns the slices of a DICOM series that follow a gap, as where files are missing.
std::vector<int64_t> find_position_gaps(const io::Stack& stack) {
  constexpr double kMinSpacingMm = 1e-3;
  constexpr double kMaxSpacingRatio = 1.5;  // relative to the median
  std::vector<double> spacings_mm;
  for (int64_t index = 1; index < std::ssize(stack.positions); ++index) {
    const auto& [x, y, z] = stack.positions[index];
    const auto& [previous_x, previous_y, previous_z] = stack.positions[index - 1];
    spacings_mm.push_back(std::hypot(x - previous_x, y - previous_y, z - previous_z));
    if (spacings_mm.back() >= kMinSpacingMm) continue;
    throw InputError(
        "{} and {} have the same position, so their neighbors for `data.adjacent_slice_count` are "
        "ambiguous; use one directory per acquisition",
        stack.reader->describe_slice(index - 1), stack.reader->describe_slice(index));
  }
  const double max_spacing_mm = kMaxSpacingRatio * compute_quantile(spacings_mm, 0.5);
  std::vector<int64_t> gap_indices;
  for (int64_t index = 0; index < std::ssize(spacings_mm); ++index) {
    if (spacings_mm[index] > max_spacing_mm) gap_indices.push_back(index + 1);
  }
  return gap_indices;
}

}  // namespace

void check_no_adjacent_sinograms(const std::filesystem::path& path, int adjacent_slice_count) {
  if (adjacent_slice_count == 0) return;
  throw InputError(
      "`data.adjacent_slice_count` is {}, expected 0 for {}: LoDoPaB-CT's files do not record "
      "which slices are adjacent; use volumes or DICOM series instead",
      adjacent_slice_count, path.string());
}

SliceAdjacency detect_series(const PairedStacks& stacks, const DataOptions& options) {
  std::vector<bool> follows_previous;
  std::vector<bool> has_position;
  std::vector<std::shared_ptr<const io::SliceReader>> readers;
  Volume previous_volume;
  for (const io::Stack& stack : stacks.inputs) {
    const int64_t stack_offset = std::ssize(follows_previous);
    for (const Volume& volume : list_volumes(stack)) {
      follows_previous.push_back(is_next_image(previous_volume, volume));
      follows_previous.insert(follows_previous.end(), volume.slice_count - 1, true);
      previous_volume = volume;
    }
    for (const int64_t index : find_position_gaps(stack)) {
      follows_previous[stack_offset + index] = false;
    }
    has_position.resize(follows_previous.size(), !stack.positions.empty());
    readers.push_back(stack.reader);
  }

  const io::ConcatReader slices(std::move(readers));
  std::vector<int64_t> patient_ids(follows_previous.size());
  if (!options.patient_list_path.empty()) {
    patient_ids = read_slice_patients(options.patient_list_path, stacks);
  }
  std::vector<int64_t> unverified_indices;  // of slices whose next slice is assumed to be adjacent
  for (int64_t index = 1; index < slices.get_slice_count(); ++index) {
    if (patient_ids[index] != patient_ids[index - 1] ||
        slices.get_slice_extent(index) != slices.get_slice_extent(index - 1)) {
      follows_previous[index] = false;
    }
    if (follows_previous[index] && !has_position[index]) unverified_indices.push_back(index - 1);
  }

  SliceAdjacency adjacency(options.adjacent_slice_count, std::move(follows_previous));
  if (options.check_pairs) check_neighbor_similarity(slices, adjacency, unverified_indices);
  spdlog::info("Adjacent slices: {} on each side, within {} series of {} in total",
               options.adjacent_slice_count, adjacency.list_series_offsets().size(),
               format_count(slices.get_slice_count(), "slice"));
  return adjacency;
}

}  // namespace denoise::data
