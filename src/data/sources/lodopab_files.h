#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "data/options.h"
#include "io/format.h"

// Discovers and opens files in LoDoPaB-CT's layout. The returned readers are thread-safe.
namespace denoise::data {

inline constexpr int kSlicesPerShard = 128;

/// The slice counts of the published splits.
inline constexpr int64_t kLodopabTrainSliceCount = 35820;
inline constexpr int64_t kLodopabValidationSliceCount = 3522;
inline constexpr int64_t kLodopabTestSliceCount = 3553;

/// Returns "observation_train_007.hdf5" for ("observation", "train", 7).
std::string format_shard_name(const std::string& prefix, const std::string& split_name,
                              int shard_index);

/// The files of one split. The maps are keyed by shard index.
struct SplitFiles {
  std::map<int, std::filesystem::path> observation_paths;
  std::map<int, std::filesystem::path> target_paths;
  std::filesystem::path patient_list_path;  // empty if there is no list
  bool has_observation_archive = false;

  /// Returns whether there are observations, either as shards or in a ZIP archive.
  [[nodiscard]] bool has_observations() const {
    return !observation_paths.empty() || has_observation_archive;
  }
};

/// The LoDoPaB-CT files in a directory and its subdirectories.
struct LodopabDirectory {
  /// Throws InputError if there is no shard, or if two files are the same shard.
  explicit LodopabDirectory(const std::filesystem::path& directory);

  std::filesystem::path path;
  std::map<std::string, SplitFiles> splits;  // "train", "validation", "test", "challenge"
  std::string archive_hint;  // a suffix for error messages; empty if all archives are extracted
};

/// An opened shard, without its padding rows.
struct Shard {
  int index = 0;
  std::filesystem::path observation_path;  // empty with ObservationPolicy::kIgnored
  std::filesystem::path target_path;
  std::shared_ptr<const io::SliceReader> observations;  // null with ObservationPolicy::kIgnored
  std::shared_ptr<const io::SliceReader> targets;
};

enum class ObservationPolicy : uint8_t { kRequired, kIgnored };

/// Opens the shards of an existing split in index order. Throws InputError unless each shard has
/// valid ground truth and, with kRequired, matching observations. SelectionVersion::kV1 counts
/// padding rows as slices, except for ground-truth rows that have no observation.
std::vector<Shard> open_shards(const LodopabDirectory& directory, const std::string& split_name,
                               ObservationPolicy policy = ObservationPolicy::kRequired,
                               SelectionVersion version = SelectionVersion::kV2);

/// Removes the padding rows from `stacks`, the opened ground truth of `files` by shard index.
/// Throws InputError for data beyond the count of the last observation shard or the patient list.
void trim_ground_truth(const SplitFiles& files, std::map<int, io::Stack>& stacks);

/// Opens a file of LoDoPaB-CT sinograms without its padding rows. Throws InputError for any other
/// slice extent.
std::shared_ptr<const io::SliceReader> open_observations(const std::filesystem::path& path);

/// Returns the patient ID of each slice of `shards`, which may be a subset of the shards that the
/// list covers. Throws InputError if the row count of the list does not match.
std::vector<int64_t> read_shard_patients(const std::vector<Shard>& shards,
                                         const std::filesystem::path& patient_list_path);

}  // namespace denoise::data
