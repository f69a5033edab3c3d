#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "commands/output_lock.h"
#include "io/format.h"

// Provenance records let a command resume after an interruption, and prevent it from overwriting
// unrelated files or mixing its outputs with them.
namespace denoise::commands {

/// A file that a command writes under a temporary name, and renames when it is complete.
struct OutputFile {
  enum class ProvenanceStorage : uint8_t {
    kHdf5,     // an HDF5 attribute
    kDicom,    // a DICOM element
    kContent,  // the provenance is the file's entire content
    kSidecar,  // a hash in a hidden file, for formats without metadata
  };

  std::filesystem::path path;
  std::string provenance;  // identifies all inputs and settings that determine the content
  ProvenanceStorage provenance_storage = ProvenanceStorage::kHdf5;
  bool is_complete = false;         // an earlier process has written the file
  std::string legacy_provenance{};  // of the same output in version 0.2.0; empty if there is none
  bool is_legacy_stale = false;     // version 0.2.0 computed this output incorrectly
  std::string sidecar_comment{};    // stored as plain text with ProvenanceStorage::kSidecar
  std::shared_ptr<const OutputLock> lock{};  // null if all outputs of the command are complete
};

/// Creates and locks `directory`, sets `is_complete` of each output, and removes partial files.
/// Throws InputError, without modifying the directory, if it contains other outputs or is locked.
void acquire_output_directory(const std::filesystem::path& directory,
                              const std::vector<OutputFile*>& outputs);

/// Like acquire_output_directory for a single file. Ignores the other files of its directory.
void acquire_output_file(OutputFile& output);

/// Locks the file without checking its provenance, for a command that replaces it.
void lock_output_file(OutputFile& output);

/// Hashes the entire content of `stack`. Independent of paths and modification times.
std::string compute_content_hash(const io::Stack& stack);

/// Hashes the names, sizes and modification times of the files of `stack`, as version 0.2.0 did.
std::string compute_legacy_hash(const io::Stack& stack);

/// Whether `path` equals `directory` or is below it, after resolving symbolic links.
bool is_within_directory(const std::filesystem::path& path, const std::filesystem::path& directory);

}  // namespace denoise::commands
