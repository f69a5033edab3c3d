#include "commands/output_file.h"

#include <algorithm>
#include <fstream>
#include <functional>
#include <map>
#include <set>
#include <sstream>

#include "core/error.h"
#include "core/hasher.h"
#include "io/collection.h"
#include "io/dicom/series.h"
#include "io/dicom/writer.h"
#include "io/hdf5/writer.h"
#include "platform/files.h"
#include "platform/mapped_buffer.h"
#include "platform/parallel.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSidecarSuffix = ".origins";

std::string hash_provenance(const std::string& provenance, const fs::path& path) {
  return Hasher().update(provenance).update(path.filename().string()).get_hex_digest();
}

std::set<std::string> read_sidecar_lines(const fs::path& sidecar_path) {
  std::set<std::string> lines;
  std::istringstream stream(fs::exists(sidecar_path) ? platform::read_file(sidecar_path) : "");
  for (std::string line; std::getline(stream, line);) lines.insert(line);
  return lines;
}

bool has_provenance(const OutputFile& output, const std::string& provenance,
                    const std::set<std::string>& sidecar_lines) {
  if (provenance.empty() || !fs::is_regular_file(output.path)) return false;
  switch (output.provenance_storage) {
    case OutputFile::ProvenanceStorage::kHdf5:
      return io::read_hdf5_provenance(output.path) == provenance;
    case OutputFile::ProvenanceStorage::kDicom:
      return io::read_dicom_provenance(output.path) == provenance;
    case OutputFile::ProvenanceStorage::kContent:
      return platform::read_file(output.path) == provenance;
    case OutputFile::ProvenanceStorage::kSidecar:
      break;
  }
  return sidecar_lines.contains(hash_provenance(provenance, output.path));
}

/// `output_kind` is "directory" or "name".
[[noreturn]] void throw_provenance_mismatch(const fs::path& path, const char* output_kind) {
  throw InputError("{} was not made from this input with these settings; choose another {}",
                   path.string(), output_kind);
}

/// Sets `is_complete` of each output. Throws InputError for a file with another provenance.
void detect_complete_outputs(const std::vector<OutputFile*>& outputs, const fs::path& sidecar_path,
                             const char* output_kind) {
  const std::set<std::string> sidecar_lines = read_sidecar_lines(sidecar_path);
  for (OutputFile* output : outputs) {
    const fs::path& path = output->path;
    output->is_complete = fs::exists(path) && !(fs::is_regular_file(path) && fs::is_empty(path));
    if (!output->is_complete) continue;
    if (has_provenance(*output, output->provenance, sidecar_lines)) continue;
    if (!has_provenance(*output, output->legacy_provenance, sidecar_lines)) {
      throw_provenance_mismatch(path, output_kind);
    }
    if (output->is_legacy_stale) {
      throw InputError(
          "{} is stale: it was written by version 0.2.0, which did not denoise pixels below "
          "-1001 HU; delete the outputs of that version, or choose another {}",
          path.string(), output_kind);
    }
  }
}

/// Throws InputError if `directory` contains a file that is not an output. Once an output is
/// complete, files with other extensions, such as logs, are allowed.
void check_unrelated_files(const fs::path& directory, const std::vector<OutputFile*>& outputs) {
  std::set<fs::path> output_paths;
  std::set<fs::path> output_extensions;
  bool has_complete_output = false;
  for (const OutputFile* output : outputs) {
    if (!output_paths.insert(output->path.lexically_normal()).second) {
      throw InputError("two inputs have the same output path {}; process them separately",
                       output->path.string());
    }
    output_extensions.insert(output->path.extension());
    has_complete_output = has_complete_output || output->is_complete;
  }
  if (!fs::exists(directory)) return;
  for (const fs::path& path : io::list_files(directory)) {
    const bool is_allowed = has_complete_output && !output_extensions.contains(path.extension());
    if (!is_allowed && !output_paths.contains(path.lexically_normal())) {
      throw_provenance_mismatch(path, "directory");
    }
  }
}

/// Creates the directories, removes the temporary files of a killed process, and writes the
/// sidecar.
void prepare_outputs(const std::vector<OutputFile*>& outputs, const fs::path& sidecar_path) {
  std::map<fs::path, std::set<fs::path>> temporary_stems_by_directory;
  std::string sidecar_text;
  for (const OutputFile* output : outputs) {
    const std::string file_name = output->path.filename().string();
    temporary_stems_by_directory[fs::absolute(output->path).parent_path()].insert("." + file_name);
    if (output->provenance_storage != OutputFile::ProvenanceStorage::kSidecar) continue;
    sidecar_text += hash_provenance(output->provenance, output->path) + "\n";
    if (!output->sidecar_comment.empty()) {
      sidecar_text += fmt::format("# {}: {}\n", file_name, output->sidecar_comment);
    }
  }
  for (const auto& [directory, temporary_stems] : temporary_stems_by_directory) {
    create_output_directory(directory);
    for (const fs::path& path : fs::directory_iterator(directory)) {
      if (platform::AtomicPath::is_temporary_path(path) &&
          temporary_stems.contains(path.stem().stem())) {
        fs::remove(path);
      }
    }
  }
  if (!sidecar_text.empty()) platform::write_file_atomically(sidecar_path, sidecar_text);
}

/// `inspect_outputs` sets `is_complete` of each output, and throws if one must not be written.
void acquire_outputs(const std::vector<OutputFile*>& outputs, const fs::path& locked_path,
                     OutputLock::Scope scope, const fs::path& sidecar_path,
                     const std::function<void()>& inspect_outputs) {
  inspect_outputs();
  if (std::ranges::all_of(outputs, &OutputFile::is_complete)) return;
  const auto lock = std::make_shared<const OutputLock>(locked_path, scope);
  inspect_outputs();  // another process may have written before the lock was acquired
  for (OutputFile* output : outputs) output->lock = lock;
  prepare_outputs(outputs, sidecar_path);
}

uint64_t hash_file_content(const fs::path& path) {
  std::ifstream stream(path, std::ios::binary);
  std::vector<char> buffer(64 * kKiB);
  Hasher hasher;
  while (stream) {
    stream.read(buffer.data(), std::ssize(buffer));
    hasher.update(std::string_view(buffer.data(), stream.gcount()));
  }
  if (!stream.eof()) throw InputError("cannot read {}", path.string());
  return hasher.get_digest();
}

}  // namespace

void acquire_output_directory(const fs::path& directory, const std::vector<OutputFile*>& outputs) {
  if (fs::exists(directory) && !fs::is_directory(directory)) {
    throw InputError("output {} is a file, expected a directory; choose another name",
                     directory.string());
  }
  const fs::path sidecar_path = directory / kSidecarSuffix;
  acquire_outputs(outputs, directory, OutputLock::Scope::kDirectory, sidecar_path, [&] {
    detect_complete_outputs(outputs, sidecar_path, "directory");
    check_unrelated_files(directory, outputs);
  });
}

void acquire_output_file(OutputFile& output) {
  const fs::path sidecar_path =
      output.path.parent_path() / ("." + output.path.filename().string() + kSidecarSuffix);
  acquire_outputs({&output}, output.path, OutputLock::Scope::kFile, sidecar_path,
                  [&] { detect_complete_outputs({&output}, sidecar_path, "name"); });
}

void lock_output_file(OutputFile& output) {
  output.lock = std::make_shared<const OutputLock>(output.path, OutputLock::Scope::kFile);
}

std::string compute_content_hash(const io::Stack& stack) {
  // An HDF5 dataset can be stored in external files, so its pixels are hashed, not its file.
  const bool hashes_pixels = stack.format == nullptr || stack.format->name == "HDF5";
  const std::vector<io::Stack> files = io::split_by_file(stack);
  std::vector<uint64_t> digests(hashes_pixels ? stack.reader->get_slice_count() : files.size());
  const auto worker_count = std::min<int64_t>(platform::get_thread_count(), std::ssize(digests));
  platform::parallel_for(static_cast<int>(worker_count), [&](int worker_index) {
    platform::MappedBuffer buffer;
    for (int64_t index = worker_index; index < std::ssize(digests); index += worker_count) {
      if (!hashes_pixels) {
        digests[index] = hash_file_content(files[index].path);
        continue;
      }
      const Extent extent = stack.reader->get_slice_extent(index);
      const std::span<float> pixels =
          buffer.reserve_floats(stack.reader->get_channel_count() * extent.get_pixel_count());
      stack.reader->read_slice(index, pixels);
      digests[index] = Hasher().update(extent.width).update(std::as_bytes(pixels)).get_digest();
    }
  });
  Hasher hasher;
  hasher.update(stack.member).update(uint64_t{stack.layout.has_slices_last()});
  return hasher.update(std::as_bytes(std::span(digests))).get_hex_digest();
}

std::string compute_legacy_hash(const io::Stack& stack) {
  Hasher hasher;
  hasher.update(stack.member);
  for (const io::Stack& file : io::split_by_file(stack)) {
    hasher.update(file.path.filename().string())
        .update(fs::file_size(file.path))
        .update(fs::last_write_time(file.path).time_since_epoch().count());
  }
  return hasher.get_hex_digest();
}

bool is_within_directory(const fs::path& path, const fs::path& directory) {
  const fs::path canonical_path = fs::weakly_canonical(fs::absolute(path));
  const fs::path canonical_directory = fs::weakly_canonical(fs::absolute(directory));
  return *canonical_path.lexically_relative(canonical_directory).begin() != "..";
}

}  // namespace denoise::commands
