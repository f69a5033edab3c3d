#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/array_layout.h"
#include "io/element_type.h"
#include "io/slice_reader.h"
#include "io/slice_writer.h"

namespace denoise::io {

struct Format;

/// The minimum and maximum value that a file's sample type can represent.
struct SampleRange {
  double min = 0;
  double max = 0;

  auto operator<=>(const SampleRange&) const = default;
};

/// The slices of one file or one DICOM series, with their metadata. Copies share `reader`.
struct Stack {
  std::filesystem::path path;  // the file, or the directory of a series
  std::shared_ptr<const SliceReader> reader;
  StorageType storage_type = StorageType::kFloat;
  std::string member{};                            // the dataset or tensor within the file
  std::vector<std::array<double, 3>> positions{};  // patient coordinates per slice, in mm
  int64_t volume_count = 1;                        // 4D NIfTI: consecutive volumes of equal size
  ArrayLayout layout{};                            // empty unless the stack is a single array

  /// Set if the samples do not span the range of `storage_type`, as for 12-bit or calibrated ones.
  std::optional<SampleRange> sample_range{};

  /// The index of the first slice of each dataset, if the stack has one dataset per sample.
  std::vector<int64_t> sample_offsets{};
  /// Set by the caller of Format::create_writer, if it differs from the reader's channel count.
  std::optional<int> output_channel_count{};

  // Set by Collection.
  const Format* format = nullptr;
  std::filesystem::path relative_path{};  // to the collection's path; empty if the two are equal

  [[nodiscard]] int get_output_channel_count() const {
    return output_channel_count.value_or(reader->get_channel_count());
  }
};

/// `stack.layout` with the slice count and extent of `stack.reader`, which the caller may have
/// replaced, for example by reconstructions of its sinograms. N x H x W if there is no layout.
ArrayLayout get_output_layout(const Stack& stack);

/// The error for a color image that is opened with one channel.
inline constexpr const char* kColorImageError =
    "color image (RGB with 3 unequal channels), expected 1 channel; save it as grayscale, or set "
    "`model.input_channel_count` to 3 for each slice";

/// The parameters of Format::open_stacks.
struct OpenOptions {
  std::string selector{};  // the `:NAME` suffix of the input path, without the colon
  /// The expected channels of each slice. With 1, an RGB image must have equal channels.
  int channel_count = 1;

  [[nodiscard]] ArraySelector parse_array_selector() const {
    return parse_selector(selector, channel_count);
  }
};

/// The entry points of a file format. collection.cpp registers all formats.
struct Format {
  std::string_view name;  // "HDF5"

  /// Lowercase. Formats are detected by content; an extension only distinguishes a corrupt image
  /// from an unrelated file.
  std::vector<std::string_view> extensions;

  /// `header_bytes` is the first 4 KiB of a file, or all of a shorter file.
  bool (*matches_signature)(std::string_view header_bytes);

  /// Opens all of a collection's files in this format, sorted by name, without reading pixels.
  /// Throws InputError. The caller checks the channel counts of the results.
  std::vector<Stack> (*open_stacks)(const std::vector<std::filesystem::path>& file_paths,
                                    const OpenOptions& options);

  /// Creates a writer with the slice count and extent of `source`. PNG and TIFF keep the sample
  /// type; arrays become float32. `provenance` is stored if the format has a field for it.
  std::unique_ptr<SliceWriter> (*create_writer)(const Stack& source,
                                                const std::filesystem::path& path,
                                                const std::string& provenance);

  /// Whether a writer accepts any channel count. Otherwise it accepts 1 or that of its source.
  bool has_channel_axis = false;
};

/// Format::open_stacks for a format with one stack per file.
template <Stack (*kOpenFile)(const std::filesystem::path&, const OpenOptions&)>
std::vector<Stack> open_each_file(const std::vector<std::filesystem::path>& file_paths,
                                  const OpenOptions& options) {
  std::vector<Stack> stacks;
  stacks.reserve(file_paths.size());
  for (const std::filesystem::path& file_path : file_paths) {
    stacks.push_back(kOpenFile(file_path, options));
  }
  return stacks;
}

/// Format::create_writer for a format without a provenance field.
template <typename Writer>
std::unique_ptr<SliceWriter> create_slice_writer(const Stack& source,
                                                 const std::filesystem::path& path,
                                                 const std::string& /*provenance*/) {
  return std::make_unique<Writer>(source, path);
}

}  // namespace denoise::io
