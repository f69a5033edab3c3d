#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "core/bytes.h"
#include "core/extent.h"
#include "io/file.h"
#include "platform/files.h"

namespace denoise::io {

/// The root attribute that stores the provenance of a file's slices.
inline constexpr const char* kHdf5ProvenanceAttribute = "denoise_train_origin";

/// Writes an HDF5 file with one float32 dataset, `data`, of shape [slice_count, height, width].
/// The file exists at `path` only after commit().
class Hdf5Writer {
 public:
  Hdf5Writer(const std::filesystem::path& path, int64_t slice_count, Extent extent,
             const std::string& provenance);

  /// `pixels` is a full row-major slice. Thread-safe; slices may be written in any order.
  void write_slice(int64_t index, std::span<const float> pixels) const;

  void commit();

 private:
  platform::AtomicPath atomic_path_;
  Bytes data_offset_;
  File file_;
};

/// The provenance attribute, or nullopt if the file is unreadable or has none.
std::optional<std::string> read_hdf5_provenance(const std::filesystem::path& path);

}  // namespace denoise::io
