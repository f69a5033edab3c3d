#include "data/sources/lodopab_files.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "ct/geometry.h"
#include "data/patients/patient_list.h"
#include "data/sources/shard_padding.h"
#include "io/collection.h"
#include "io/hdf5/reader.h"

namespace denoise::data {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxDirectoryDepth = 3;

struct ShardName {
  std::string split_name;
  int shard_index = 0;
};

/// Parses a file stem of the form `prefix` + "SPLIT_NNN".
std::optional<ShardName> parse_shard_name(std::string_view stem, std::string_view prefix) {
  const size_t separator_index = stem.rfind('_');
  if (!stem.starts_with(prefix) || separator_index <= prefix.size()) return std::nullopt;
  int shard_index = 0;
  const auto [end, error] =
      std::from_chars(stem.data() + separator_index + 1, stem.end(), shard_index);
  if (error != std::errc{} || end != stem.end() || shard_index < 0) return std::nullopt;
  return ShardName{std::string(stem.substr(prefix.size(), separator_index - prefix.size())),
                   shard_index};
}

void assign_unique_path(fs::path& destination, const fs::path& path) {
  std::error_code ignored_error;
  if (!destination.empty() && !fs::equivalent(destination, path, ignored_error)) {
    throw InputError(
        "found both {} and {}, expected one; remove the duplicate, or specify a directory with a "
        "single dataset",
        destination.string(), path.string());
  }
  destination = path;
}

io::Stack open_shard_file(const fs::path& path, const char* content_name, Extent expected_extent) {
  io::Stack stack = io::open_hdf5_stack(path, "data");
  if (const Extent extent = stack.reader->get_extent(); extent != expected_extent) {
    throw InputError("{} has slices of {} x {}, expected {} x {} for LoDoPaB-CT {}", path.string(),
                     extent.height, extent.width, expected_extent.height, expected_extent.width,
                     content_name);
  }
  return stack;
}

io::Stack open_sinogram_file(const fs::path& path) {
  return open_shard_file(path, "sinograms", ct::kSinogramExtent);
}

}  // namespace

std::string format_shard_name(const std::string& prefix, const std::string& split_name,
                              int shard_index) {
  return fmt::format("{}_{}_{:03}.hdf5", prefix, split_name, shard_index);
}

LodopabDirectory::LodopabDirectory(const fs::path& directory) : path(directory) {
  if (!fs::is_directory(directory)) {
    throw InputError("{} {}, expected a directory with the extracted LoDoPaB-CT files",
                     directory.string(), fs::exists(directory) ? "is a file" : "does not exist");
  }
  std::vector<fs::path> csv_paths;
  std::set<std::string> archive_stems;
  for (const fs::path& file_path : io::list_files(directory, kMaxDirectoryDepth)) {
    const std::string stem = to_lowercase(file_path.stem().string());
    const std::string extension = io::get_lowercase_extension(file_path);
    if (extension == ".zip") {
      archive_stems.insert(stem);
      if (archive_hint.empty() && !fs::exists(file_path.parent_path() / file_path.stem())) {
        archive_hint = fmt::format("; check that {} has been extracted", file_path.string());
      }
    } else if (extension == ".csv") {
      csv_paths.push_back(file_path);
    } else if (extension == ".hdf5" || extension == ".h5" || extension.empty()) {
      if (const auto observation_name = parse_shard_name(stem, "observation_")) {
        assign_unique_path(
            splits[observation_name->split_name].observation_paths[observation_name->shard_index],
            file_path);
      } else if (const auto target_name = parse_shard_name(stem, "ground_truth_")) {
        assign_unique_path(splits[target_name->split_name].target_paths[target_name->shard_index],
                           file_path);
      }
    }
  }
  if (splits.empty()) {
    throw InputError("{} contains no files named like {} or {}{}", directory.string(),
                     format_shard_name("observation", "train", 0),
                     format_shard_name("ground_truth", "train", 0), archive_hint);
  }
  for (auto& [split_name, files] : splits) {
    files.has_observation_archive = archive_stems.contains("observation_" + split_name);
    for (const fs::path& csv_path : csv_paths) {
      if (to_lowercase(csv_path.stem().string()) == "patient_ids_rand_" + split_name) {
        assign_unique_path(files.patient_list_path, csv_path);
      }
    }
  }
}

std::shared_ptr<const io::SliceReader> open_observations(const fs::path& path) {
  io::Stack stack = open_sinogram_file(path);
  trim_padding(stack);
  return stack.reader;
}

void trim_ground_truth(const SplitFiles& files, std::map<int, io::Stack>& stacks) {
  if (stacks.empty()) return;
  auto& [last_index, last_stack] = *stacks.rbegin();
  const auto observation_entry = files.observation_paths.find(last_index);
  const bool has_observations = observation_entry != files.observation_paths.end();
  const bool may_be_padded = last_stack.reader->get_slice_count() == kSlicesPerShard;
  int64_t slice_count = 0;
  for (auto& [shard_index, stack] : stacks) {
    if (shard_index == last_index && has_observations && may_be_padded) {
      const fs::path& observation_path = observation_entry->second;
      trim_to_count(stack, open_observations(observation_path)->get_slice_count(),
                    observation_path);
    } else {
      trim_padding(stack);
    }
    slice_count += stack.reader->get_slice_count();
  }
  if (has_observations || !may_be_padded || files.patient_list_path.empty()) return;

  // A list that ends within the last shard determines that shard's slice count.
  const int64_t row_count = std::ssize(read_patient_list(files.patient_list_path));
  const int64_t last_slice_count = row_count - int64_t{last_index} * kSlicesPerShard;
  if (row_count != slice_count && last_slice_count > 0 &&
      last_slice_count < last_stack.reader->get_slice_count()) {
    trim_to_count(last_stack, last_slice_count, files.patient_list_path);
  }
}

std::vector<Shard> open_shards(const LodopabDirectory& directory, const std::string& split_name,
                               ObservationPolicy policy, SelectionVersion version) {
  const SplitFiles& files = directory.splits.at(split_name);
  const auto check_counterparts = [&](const auto& paths, const auto& counterpart_paths,
                                      const char* counterpart_prefix) {
    for (const auto& [shard_index, path] : paths) {
      if (counterpart_paths.contains(shard_index)) continue;
      throw InputError("{} has no matching {}{}{}", path.string(),
                       format_shard_name(counterpart_prefix, split_name, shard_index),
                       directory.archive_hint.empty() ? "; download it" : directory.archive_hint,
                       files.has_observations() ? "" : " (not required with `data.noise: fresh`)");
    }
  };
  const bool needs_observations = policy == ObservationPolicy::kRequired;
  check_counterparts(files.observation_paths, files.target_paths, "ground_truth");
  if (needs_observations) {
    check_counterparts(files.target_paths, files.observation_paths, "observation");
  }

  const bool trims_padding = version != SelectionVersion::kV1;
  std::map<int, io::Stack> target_stacks;
  for (const auto& [shard_index, path] : files.target_paths) {
    target_stacks.emplace(shard_index, open_shard_file(path, "images", ct::kImageExtent));
  }
  if (!needs_observations && trims_padding) trim_ground_truth(files, target_stacks);

  std::vector<Shard> shards;
  for (auto& [shard_index, target_stack] : target_stacks) {
    Shard& shard = shards.emplace_back(Shard{shard_index, {}, target_stack.path, {}, {}});
    if (needs_observations) {
      shard.observation_path = files.observation_paths.at(shard_index);
      shard.observations = trims_padding ? open_observations(shard.observation_path)
                                         : open_sinogram_file(shard.observation_path).reader;
      trim_to_count(target_stack, shard.observations->get_slice_count(), shard.observation_path);
    }
    shard.targets = target_stack.reader;
  }
  return shards;
}

std::vector<int64_t> read_shard_patients(const std::vector<Shard>& shards,
                                         const fs::path& patient_list_path) {
  std::vector<int64_t> listed_ids = read_patient_list(patient_list_path);
  int64_t total_slice_count = 0;
  for (const Shard& shard : shards) total_slice_count += shard.targets->get_slice_count();
  if (std::ssize(listed_ids) == total_slice_count) return listed_ids;

  // The list covers the entire split, so a shard's index determines its rows. Only the last shard
  // is partial, so any other count mismatch means that the list belongs to a different dataset.
  std::vector<int64_t> patient_ids;
  for (const Shard& shard : shards) {
    const int64_t first_row_index = int64_t{shard.index} * kSlicesPerShard;
    const int64_t slice_count = shard.targets->get_slice_count();
    if (slice_count !=
        std::min<int64_t>(kSlicesPerShard, std::ssize(listed_ids) - first_row_index)) {
      throw InputError(
          "{} lists {} slices, which does not match the {} slices in the shards; correct or remove "
          "the list",
          patient_list_path.string(), listed_ids.size(), total_slice_count);
    }
    const auto first_row = listed_ids.begin() + first_row_index;
    patient_ids.insert(patient_ids.end(), first_row, first_row + slice_count);
  }
  return patient_ids;
}

}  // namespace denoise::data
