#include "checkpoint/checkpoint.h"

#include <array>
#include <fstream>
#include <span>
#include <utility>
#include <vector>

#include "checkpoint/best_epoch.h"
#include "checkpoint/history.h"
#include "checkpoint/manifest.h"
#include "platform/files.h"

namespace denoise::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr std::array kChecksummedFiles{kManifestFile, kModelFile, kTrainingFile};

std::string format_checksum_line(const fs::path& directory, const char* file_name) {
  return fmt::format("{}  {}", compute_checksum(directory / file_name), file_name);
}

void check_file_exists(const fs::path& path) {
  if (!fs::exists(path)) throw CorruptCheckpointError("{} is missing", path.string());
}

std::string read_required_file(const fs::path& path) {
  check_file_exists(path);
  return platform::read_file(path);
}

}  // namespace

void write_checkpoint_metadata(const fs::path& directory, const std::string& settings_json,
                               const TrainProgress& progress) {
  platform::write_file_atomically(directory / kManifestFile,
                                  format_manifest(settings_json, progress));
  std::string checksum_lines;
  for (const char* file_name : kChecksummedFiles) {
    checksum_lines += format_checksum_line(directory, file_name) + "\n";
  }
  platform::write_file_atomically(directory / kChecksumsFile, checksum_lines);
}

Checkpoint open_checkpoint(const fs::path& directory) {
  const std::string manifest = read_required_file(directory / kManifestFile);
  // Checked first, because a newer format may store its checksums differently.
  if (const int version = parse_format_version(manifest); version > kFormatVersion) {
    throw InputError("{} has checkpoint format {}, expected at most {}; upgrade denoise-train",
                     directory.string(), version, kFormatVersion);
  }
  const std::string checksum_lines = read_required_file(directory / kChecksumsFile);
  for (const char* file_name : kChecksummedFiles) {
    check_file_exists(directory / file_name);
    if (checksum_lines.find(format_checksum_line(directory, file_name)) == std::string::npos) {
      throw CorruptCheckpointError("{} does not match its checksum in {}",
                                   (directory / file_name).string(), kChecksumsFile);
    }
  }
  Checkpoint checkpoint = parse_manifest(manifest, directory);
  TrainProgress& progress = checkpoint.progress;
  progress.history = load_history(directory, std::move(progress.history));
  checkpoint.score = get_current_score(progress);
  return checkpoint;
}

std::string compute_checksum(const fs::path& path) {
  constexpr uint64_t kFnvOffsetBasis = 0xcbf29ce484222325;
  constexpr uint64_t kFnvPrime = 0x100000001b3;
  std::ifstream stream(path, std::ios::binary);
  std::vector<char> buffer(64 * kKiB);
  uint64_t hash = kFnvOffsetBasis;
  while (stream) {
    stream.read(buffer.data(), std::ssize(buffer));
    for (const char byte : std::span(buffer).first(stream.gcount())) {
      hash = (hash ^ static_cast<unsigned char>(byte)) * kFnvPrime;
    }
  }
  if (!stream.eof()) throw Error("cannot read {}", path.string());
  return fmt::format("{:016x}", hash);
}

}  // namespace denoise::checkpoint
