#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "io/file_listing.h"
#include "io/format.h"

namespace denoise::io {

/// The slices at an input path, in any format: a file, a directory tree, or a pattern such as
/// `npy/*_input.npy`. A `:NAME` suffix selects a dataset or tensor in each file. Every file is
/// opened, skipped with a log message, or rejected. Pixels are read on demand. Immutable.
class Collection {
 public:
  /// Throws InputError, with the file and the cause, unless it finds at least one slice and every
  /// slice has `channel_count` channels.
  explicit Collection(const std::filesystem::path& path, int channel_count = 1);

  /// The file or directory, without `:NAME`. For a pattern, the directory before its wildcards.
  [[nodiscard]] const std::filesystem::path& get_path() const { return path_; }

  /// Sorted by relative path, in natural order.
  [[nodiscard]] const std::vector<Stack>& get_stacks() const { return stacks_; }

  /// The concatenation of all stacks. It may outlive the collection.
  [[nodiscard]] const std::shared_ptr<const SliceReader>& get_reader() const { return reader_; }

  /// `relative_path` without the pattern's literal text: "L001_0" for "L001_0_input.npy" and
  /// `*_input.npy`. Without a pattern it is returned unchanged.
  [[nodiscard]] std::filesystem::path strip_pattern(
      const std::filesystem::path& relative_path) const {
    return strip_literals(pattern_, relative_path);
  }

 private:
  std::filesystem::path path_;
  PathPattern pattern_;
  std::vector<Stack> stacks_;
  std::shared_ptr<const SliceReader> reader_;
};

}  // namespace denoise::io
