#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "checkpoint/train_progress.h"
#include "core/error.h"

// A checkpoint is a directory; docs/training.md specifies its files.
namespace denoise::checkpoint {

inline constexpr int kFormatVersion = 2;

inline constexpr const char* kModelFile = "model.safetensors";
inline constexpr const char* kTrainingFile = "training.safetensors";
inline constexpr const char* kManifestFile = "checkpoint.json";
inline constexpr const char* kChecksumsFile = "checksums.txt";

/// A file of a checkpoint is missing or does not match its checksum.
class CorruptCheckpointError : public InputError {
 public:
  using InputError::InputError;
};

/// The metadata of a checkpoint. The tensors stay in `directory`.
struct Checkpoint {
  std::filesystem::path directory;
  std::string settings_json;  // the JSON object that was saved; see config/json_settings.h
  TrainProgress progress;
  std::optional<Score> score{};   // of kModelFile; empty if it was not validated
  bool is_named_directly = true;  // false if it was selected from a run directory
};

/// Writes the manifest and the checksums to `directory`, which must contain both tensor files.
void write_checkpoint_metadata(const std::filesystem::path& directory,
                               const std::string& settings_json, const TrainProgress& progress);

/// Verifies every file, and converts older formats in memory. Throws CorruptCheckpointError, or
/// InputError for a newer format.
Checkpoint open_checkpoint(const std::filesystem::path& directory);

/// Returns the 64-bit FNV-1a hash of a file, as 16 hexadecimal digits.
std::string compute_checksum(const std::filesystem::path& path);

}  // namespace denoise::checkpoint
