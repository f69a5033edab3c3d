#include "io/file_inventory.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <string>

#include "io/archive_listing.h"
#include "io/file_listing.h"
#include "io/parsing.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;

/// An image format that has no reader, identified by an extension or by a signature.
struct UnsupportedFormat {
  std::string_view name;
  std::vector<std::string_view> extensions;
  std::string_view signature{};
  size_t signature_offset = 0;
};

const UnsupportedFormat* find_unsupported_format(const fs::path& file_path,
                                                 std::string_view header_bytes) {
  static const std::vector<UnsupportedFormat> formats{
      {"JPEG", {".jpg", ".jpeg", ".jpe", ".jfif", ".jls"}, "\xff\xd8\xff"},
      {"JPEG 2000", {".jp2", ".j2k", ".jpx"}, "jP  \r\n", 4},
      {"JPEG XL", {".jxl"}},
      {"BMP", {".bmp", ".dib"}},
      {"GIF", {".gif"}, "GIF8"},
      {"WebP", {".webp"}, "WEBPVP8", 8},
      {"HEIF", {".heic", ".heif", ".avif"}},
      {"Netpbm", {".pbm", ".pgm", ".ppm", ".pnm", ".pam", ".pfm"}},
      {"OpenEXR", {".exr"}, "v/1\x01"},
      {"TGA", {".tga"}},
      {"Analyze or two-file NIfTI", {".hdr", ".img"}},
      {"NRRD", {".nrrd", ".nhdr"}, "NRRD000"},
      {"MetaImage", {".mha", ".mhd"}},
      {"MINC", {".mnc"}},
      {"MGH", {".mgh", ".mgz"}},
      {"MRC", {".mrc", ".mrcs"}},
      {"FITS", {".fits", ".fit"}, "SIMPLE  ="},
      {"raw pixel data", {".raw", ".zraw", ".vol"}},
      {"a vendor's microscopy format", {".czi", ".nd2", ".lif", ".dm3", ".dm4", ".txm", ".isq"}},
  };
  const std::string extension = get_lowercase_extension(
      get_lowercase_extension(file_path) == ".gz" ? file_path.stem() : file_path);
  const auto match = std::ranges::find_if(formats, [&](const UnsupportedFormat& format) {
    return std::ranges::count(format.extensions, extension) > 0 ||
           (!format.signature.empty() && format.signature_offset < header_bytes.size() &&
            header_bytes.substr(format.signature_offset).starts_with(format.signature));
  });
  return match == formats.end() ? nullptr : &*match;
}

enum class ContentKind : uint8_t { kEmpty, kZeros, kText, kBinary };

ContentKind classify_content(std::string_view header_bytes) {
  if (header_bytes.empty()) return ContentKind::kEmpty;
  if (header_bytes.find_first_not_of('\0') == std::string_view::npos) return ContentKind::kZeros;
  const bool has_control_code = std::ranges::any_of(
      header_bytes, [](unsigned char code) { return code < ' ' && std::isspace(code) == 0; });
  return has_control_code ? ContentKind::kBinary : ContentKind::kText;
}

std::string_view describe_content(ContentKind content_kind) {
  if (content_kind == ContentKind::kEmpty) return "the file is empty";
  if (content_kind == ContentKind::kZeros) return "the header is zero-filled";
  return content_kind == ContentKind::kText ? "the file contains text"
                                            : "the header is not recognized";
}

/// A key that is equal for all names in a series: the extension, or else "#" for a numbered name.
std::string get_name_class(const fs::path& file_path) {
  std::string extension = mask_numbers(get_lowercase_extension(file_path));
  if (extension.find_first_not_of(".#") != std::string::npos) return extension;
  const std::string name = mask_numbers(file_path.filename().string());
  return name.find('#') == std::string::npos ? name : "#";
}

/// Indexes the names of recognized images, to detect corrupt files in the same series.
class SeriesNameIndex {
 public:
  explicit SeriesNameIndex(const FileInventory& inventory) {
    for (const auto& [format, file_paths] : inventory.images) {
      for (const fs::path& file_path : file_paths) {
        if (has_auxiliary_name(file_path)) continue;
        const std::string name_class = get_name_class(file_path);
        formats_by_class_.emplace(name_class, format);
        formats_by_directory_and_class_.emplace(file_path.parent_path() / name_class, format);
        formats_by_masked_path_.emplace(mask_path(file_path), format);
      }
    }
  }

  [[nodiscard]] bool contains_class(const fs::path& file_path) const {
    return formats_by_class_.contains(get_name_class(file_path));
  }

  /// The format of the series whose names match `file_path`, or null. Content that is less
  /// indicative of corruption requires a more exact match.
  [[nodiscard]] const Format* find_format(const fs::path& file_path,
                                          ContentKind content_kind) const {
    const auto find_in_index = [](const FormatIndex& index, const std::string& key) {
      const auto match = index.find(key);
      return match == index.end() ? nullptr : match->second;
    };
    if (content_kind == ContentKind::kText) {
      return find_in_index(formats_by_masked_path_, mask_path(file_path));
    }
    if (content_kind != ContentKind::kBinary) {
      return find_in_index(formats_by_class_, get_name_class(file_path));
    }
    return find_in_index(formats_by_directory_and_class_,
                         file_path.parent_path() / get_name_class(file_path));
  }

 private:
  using FormatIndex = std::map<std::string, const Format*>;

  static std::string mask_path(const fs::path& file_path) {
    return file_path.parent_path() / mask_numbers(file_path.filename().string());
  }

  FormatIndex formats_by_class_;
  FormatIndex formats_by_directory_and_class_;
  FormatIndex formats_by_masked_path_;
};

class FileClassifier {
 public:
  FileClassifier(const std::vector<fs::path>& file_paths, std::span<const Format> formats)
      : formats_(formats) {
    for (const fs::path& file_path : file_paths) {
      if (file_path.filename() == "DICOMDIR" || file_path.filename() == "dicomdir") {
        dicom_media_roots_.insert(file_path.parent_path());
      }
    }
    for (const fs::path& file_path : file_paths) classify_file(file_path);
  }

  FileInventory finalize_inventory() && {
    if (!unsupported_files_.empty()) {
      const auto& [format, file_paths] = *unsupported_files_.begin();
      throw InputError(
          "cannot read {} in an unsupported format, {}: {}; convert to NumPy, HDF5, TIFF or PNG, "
          "or select the other files with a pattern such as 'DIRECTORY/*.png'",
          format_file_count(file_paths), format->name, format_file_list(file_paths));
    }
    if (!unrecognized_files_.empty() || !inventory_.archives.empty()) {
      const SeriesNameIndex name_index(inventory_);
      check_unrecognized_files(name_index);
      check_archives(name_index);
    }
    std::ranges::sort(non_image_paths_, is_in_natural_order, &fs::path::native);
    log_skipped_files("non-image", non_image_paths_);
    log_skipped_files("viewer or preview beside a DICOMDIR", dicom_auxiliary_paths_);
    log_skipped_files("archive, not read", inventory_.archives);
    return std::move(inventory_);
  }

 private:
  void classify_file(const fs::path& file_path) {
    std::error_code ignored_error;
    std::string header_bytes;
    try {
      if (fs::is_other(file_path, ignored_error)) {  // opening a pipe would block
        non_image_paths_.push_back(file_path);
        return;
      }
      header_bytes = CheckedFile(file_path).read_leading_bytes(4 * kKiB);
    } catch (const FileError& error) {
      if (!has_auxiliary_name(file_path)) throw InputError("{}", error.what());
    }
    // A zip archive of .npy files has the content of a .npz file.
    const bool is_named_zip = get_lowercase_extension(file_path) == ".zip";
    const auto format = std::ranges::find_if(formats_, [&](const Format& candidate) {
      return candidate.matches_signature(header_bytes) &&
             !(is_named_zip && candidate.name == "NumPy archive");
    });
    const bool is_recognized = format != formats_.end();
    if (is_recognized && format->name != "PNG") {
      inventory_.images[&*format].push_back(file_path);
      return;
    }
    if (!is_recognized && has_auxiliary_name(file_path)) {
      non_image_paths_.push_back(file_path);
      return;
    }
    const UnsupportedFormat* unsupported_format = find_unsupported_format(file_path, header_bytes);
    if (!is_recognized && unsupported_format == nullptr && !is_archive(header_bytes)) {
      unrecognized_files_.emplace_back(file_path, classify_content(header_bytes));
    } else if (is_on_dicom_media(file_path)) {
      dicom_auxiliary_paths_.push_back(file_path);
    } else if (is_recognized) {
      inventory_.images[&*format].push_back(file_path);
    } else if (unsupported_format != nullptr) {
      unsupported_files_[unsupported_format].push_back(file_path);
    } else if (find_format_by_extension(file_path) != nullptr) {
      unrecognized_files_.emplace_back(file_path, ContentKind::kBinary);
    } else {
      inventory_.archives.push_back(file_path);
    }
  }

  /// Whether `path` is below a DICOMDIR. Exported studies include a viewer, icons and previews.
  [[nodiscard]] bool is_on_dicom_media(fs::path path) const {
    while (!dicom_media_roots_.empty() && path.has_relative_path()) {
      path = path.parent_path();
      if (dicom_media_roots_.contains(path)) return true;
    }
    return false;
  }

  [[nodiscard]] const Format* find_format_by_extension(const fs::path& file_path) const {
    const std::string extension = get_lowercase_extension(file_path);
    const auto match = std::ranges::find_if(formats_, [&extension](const Format& format) {
      return std::ranges::count(format.extensions, extension) > 0;
    });
    return match == formats_.end() ? nullptr : &*match;
  }

  void check_unrecognized_files(const SeriesNameIndex& name_index) {
    for (const auto& [file_path, content_kind] : unrecognized_files_) {
      const Format* expected_format = find_format_by_extension(file_path);
      if (expected_format == nullptr) {
        expected_format = name_index.find_format(file_path, content_kind);
      }
      if (expected_format != nullptr) {
        throw InputError(
            "{}: expected a {} file based on its name, but {}; copy it again, or remove it",
            file_path.string(), expected_format->name, describe_content(content_kind));
      }
      non_image_paths_.push_back(file_path);
    }
  }

  /// Every suffix of each image's path, because an archive may be unpacked in any directory.
  [[nodiscard]] std::set<fs::path> list_image_path_suffixes() const {
    std::set<fs::path> suffixes;
    for (const auto& [format, file_paths] : inventory_.images) {
      for (const fs::path& file_path : file_paths) {
        fs::path suffix;
        for (fs::path ancestor = file_path; ancestor.has_relative_path();
             ancestor = ancestor.parent_path()) {
          suffix = suffix.empty() ? ancestor.filename() : ancestor.filename() / suffix;
          suffixes.insert(suffix);
        }
      }
    }
    return suffixes;
  }

  void check_archives(const SeriesNameIndex& name_index) const {
    if (inventory_.archives.empty()) return;
    const std::set<fs::path> suffixes = list_image_path_suffixes();
    const auto is_unpacked = [&suffixes](const fs::path& entry) {
      return suffixes.contains(entry.lexically_normal());
    };
    const auto has_image_name = [&](const fs::path& entry) {
      return entry.has_filename() && !has_auxiliary_name(entry) &&
             (find_format_by_extension(entry) != nullptr || name_index.contains_class(entry) ||
              find_unsupported_format(entry, {}) != nullptr);
    };
    for (const fs::path& archive_path : inventory_.archives) {
      const std::vector<fs::path> entries =
          run_with_file_context(archive_path, [&] { return sample_archive_entries(archive_path); });
      const auto image_entry = std::ranges::find_if(entries, has_image_name);
      if (image_entry == entries.end() || std::ranges::any_of(entries, is_unpacked)) continue;
      throw InputError(
          "an archive contains images, such as {}, that are not among the input files; unpack {} "
          "first, or remove it from the input",
          image_entry->string(), archive_path.string());
    }
  }

  std::span<const Format> formats_;
  std::set<fs::path> dicom_media_roots_;
  FileInventory inventory_;
  std::map<const UnsupportedFormat*, std::vector<fs::path>> unsupported_files_;
  std::vector<std::pair<fs::path, ContentKind>> unrecognized_files_;
  std::vector<fs::path> non_image_paths_;
  std::vector<fs::path> dicom_auxiliary_paths_;
};

}  // namespace

FileInventory classify_files(const std::vector<fs::path>& file_paths,
                             std::span<const Format> formats) {
  return FileClassifier(file_paths, formats).finalize_inventory();
}

}  // namespace denoise::io
