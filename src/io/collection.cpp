#include "io/collection.h"

#include <spdlog/fmt/ranges.h>

#include <algorithm>

#include "core/error.h"
#include "core/format.h"
#include "io/builtin_formats.h"
#include "io/concat_reader.h"
#include "io/dicom/series.h"
#include "io/dicom/writer.h"
#include "io/file_inventory.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;

/// In order of precedence: a file is opened by the first format whose signature matches.
const std::vector<Format>& get_supported_formats() {
  static const std::vector<Format> formats{
      // DICOM is first because its preamble may be a TIFF header.
      {"DICOM", {".dcm", ".ima", ".dicom"}, is_dicom, open_dicom, create_dicom_writer},
      get_hdf5_format(),
      get_mat5_format(),
      get_npy_format(),
      get_npz_format(),
      get_pytorch_format(),
      get_nifti_format(),
      get_png_format(),
      get_tiff_format(),
  };
  return formats;
}

/// The components of `BASE[/PATTERN][:SELECTOR]`.
struct InputPath {
  fs::path base_path;
  PathPattern pattern;
  std::string selector;
};

/// Also true if permission is denied, so that opening the path reports that error.
bool may_exist(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error) || error == std::errc::permission_denied;
}

/// Colons and wildcards in the name of an existing file or directory are literal.
InputPath parse_input_path(const fs::path& path) {
  const std::string& path_text = path.native();
  for (size_t end_index = path_text.size(); end_index > 0 && end_index != std::string::npos;
       end_index = path_text.rfind(':', end_index - 1)) {
    if (may_exist(path_text.substr(0, end_index))) {
      return {path_text.substr(0, end_index),
              {},
              path_text.substr(std::min(end_index + 1, path_text.size()))};
    }
  }
  fs::path base_path = path;
  while (base_path.has_relative_path() && !may_exist(base_path)) {
    base_path = base_path.parent_path();
  }
  const std::string suffix = path_text.substr(base_path.native().size());
  const size_t colon_index = std::min(suffix.find(':'), suffix.size());
  InputPath input{base_path.empty() ? "." : base_path,
                  {},
                  suffix.substr(std::min(colon_index + 1, suffix.size()))};
  for (const fs::path& component : fs::path(suffix.substr(0, colon_index)).relative_path()) {
    if (!component.empty()) input.pattern.push_back(component.string());
  }
  if (!std::ranges::any_of(input.pattern, has_wildcard)) {
    throw InputError("{} does not exist", path_text);
  }
  return input;
}

void check_channel_count(const Stack& stack, int expected_count) {
  if (stack.reader->get_channel_count() == expected_count) return;
  throw InputError(
      "{} has {}, but the model requires {}; `model.input_channel_count` determines the channels "
      "of the inputs, and the last layer those of the targets",
      stack.path.string(), format_count(stack.reader->get_channel_count(), "channel"),
      expected_count);
}

[[noreturn]] void throw_no_images(const fs::path& path, const FileInventory& inventory) {
  std::vector<std::string_view> format_names;
  for (const Format& format : get_supported_formats()) format_names.push_back(format.name);
  const std::string remedy = inventory.archives.empty()
                                 ? ""
                                 : fmt::format("; unpack {} first", inventory.archives[0].string());
  throw InputError("{} contains no images in a supported format ({}){}", path.string(),
                   fmt::join(format_names, ", "), remedy);
}

}  // namespace

Collection::Collection(const fs::path& path, int channel_count) {
  const auto [base_path, pattern, selector] = parse_input_path(path);
  path_ = base_path;
  pattern_ = pattern;
  std::error_code ignored_error;
  const FileListing listing = fs::is_directory(path_, ignored_error) ? find_files(path_, pattern_)
                                                                     : FileListing{{path_}, {}};
  if (listing.files.empty() && !pattern_.empty()) {
    throw InputError("no file matches the pattern {}", path.string());
  }
  log_skipped_files("hidden, system or duplicate entry", listing.ignored_paths);
  const FileInventory inventory = classify_files(listing.files, get_supported_formats());
  for (const auto& [format, file_paths] : inventory.images) {
    for (Stack& stack : format->open_stacks(file_paths, {selector, channel_count})) {
      if (stack.reader->get_slice_count() == 0) {
        throw InputError("{} contains no slices, expected at least one", stack.path.string());
      }
      check_channel_count(stack, channel_count);
      stack.format = format;
      stack.relative_path = stack.path.lexically_relative(path_);
      if (stack.relative_path == "." || stack.relative_path == "..") stack.relative_path.clear();
      stacks_.push_back(std::move(stack));
    }
  }
  if (stacks_.empty()) throw_no_images(path, inventory);
  std::ranges::stable_sort(
      stacks_, is_in_natural_order,
      [](const Stack& stack) -> const std::string& { return stack.relative_path.native(); });
  std::vector<std::shared_ptr<const SliceReader>> readers;
  readers.reserve(stacks_.size());
  for (const Stack& stack : stacks_) readers.push_back(stack.reader);
  reader_ = std::make_shared<ConcatReader>(std::move(readers));
}

}  // namespace denoise::io
