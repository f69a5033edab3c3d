#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace denoise::data {

/// The stored values that are normalized to 0 and 1 (`data.values`).
struct ValueRange {
  enum class Kind : uint8_t {
    kAuto,        // derived from the sample type of each file
    kHounsfield,  // LoDoPaB-CT's range in Hounsfield units
    kExplicit,    // [low, high]
  };

  Kind kind = Kind::kAuto;
  double low = 0;  // used only by kExplicit
  double high = 1;

  bool operator==(const ValueRange&) const = default;
};

/// Parses "auto", "hu" or "LOW..HIGH" with LOW < HIGH, ignoring case and spaces. Returns nullopt
/// for any other `text`.
std::optional<ValueRange> try_parse_value_range(std::string_view text);

/// Like try_parse_value_range(), but throws InputError for invalid `text`.
ValueRange parse_value_range(std::string_view text);

/// The inverse of parse_value_range(). The format is fixed, because checkpoints store it.
std::string to_string(const ValueRange& range);

/// The source of the noise in the training inputs (`data.noise`).
enum class NoiseMode : uint8_t {
  kStored,  // the observation files
  kFresh,   // simulated from the ground truth in each epoch
};

/// The version of the rules that select and split slices. A run keeps its initial version, so that
/// it resumes on the same slices.
enum class SelectionVersion : uint8_t {
  kV1 = 1,  // checkpoints without `selection_version`
  kV2 = 2,
};

/// The `data` section of a configuration. An empty path is unset.
struct DataOptions {
  std::filesystem::path lodopab_directory;  // `data.path`
  std::filesystem::path inputs_path;        // paired images; overrides `lodopab_directory`
  std::filesystem::path targets_path;
  std::filesystem::path validation_inputs_path;
  std::filesystem::path validation_targets_path;
  std::filesystem::path patient_list_path;
  ValueRange value_range;
  bool check_pairs = true;
  double validation_fraction = 0.2;                        // without a separate validation set
  std::optional<std::filesystem::path> cache_directory;    // for reconstructions; nullopt disables
  std::optional<std::filesystem::path> staging_directory;  // for copies of inputs and targets
  int patch_size = 0;                                      // in pixels; 0 trains on full slices
  int patches_per_slice = 1;                               // in each epoch
  bool augment = true;                                     // random flips and rotations
  int adjacent_slice_count = 0;  // on each side of an input slice; they become input channels
  NoiseMode noise_mode = NoiseMode::kStored;
  std::optional<double> photon_count;  // per detector bin; nullopt matches the observation files
  int worker_count = 2;                // loader threads; 0 loads on the calling thread
  SelectionVersion selection_version = SelectionVersion::kV2;  // set by a checkpoint, not by a key
  // The channels of one stored slice. They are derived from the network, not set by a key.
  int input_channel_count = 1;
  int target_channel_count = 1;

  [[nodiscard]] bool is_paired() const { return !inputs_path.empty(); }

  /// The number of slices in one input of the network.
  [[nodiscard]] int get_stacked_slice_count() const { return 2 * adjacent_slice_count + 1; }

  /// Throws InputError unless the paths specify a LoDoPaB-CT directory or complete image pairs.
  void validate_paths() const;
};

}  // namespace denoise::data
