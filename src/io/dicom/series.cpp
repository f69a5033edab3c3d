#include "io/dicom/series.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/error.h"
#include "io/dicom/file_reader.h"
#include "io/file_listing.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;

using DicomFileList = std::vector<std::shared_ptr<const DicomFileReader>>;

const DicomFrame& get_dicom_frame(const DicomFrameLocation& slice) {
  return slice.file->get_header().frames[slice.frame_index];
}

std::pair<double, DicomAcquisitionKey> get_dicom_sort_key(const DicomFrameLocation& slice) {
  return {get_dicom_frame(slice).slice_location, slice.file->get_header().acquisition_key};
}

/// Reads the frames of all files, sorted by position or, if one has none, by Instance Number.
class DicomSeriesReader final : public SliceReader {
 public:
  explicit DicomSeriesReader(DicomFileList files) : files_(std::move(files)) {
    for (const auto& file : files_) {
      for (int64_t frame_index = 0; frame_index < file->get_slice_count(); ++frame_index) {
        slices_.push_back({file.get(), frame_index});
      }
    }
    if (list_positions().empty()) {
      std::ranges::stable_sort(slices_, {}, [](const DicomFrameLocation& slice) {
        return slice.file->get_header().instance_number;
      });
    } else {
      std::ranges::stable_sort(slices_, {}, get_dicom_sort_key);
    }
  }

  [[nodiscard]] const DicomFileList& get_files() const { return files_; }
  [[nodiscard]] DicomFrameLocation locate_frame(int64_t index) const { return slices_[index]; }

  /// Returns an empty list unless every slice has a position.
  [[nodiscard]] std::vector<std::array<double, 3>> list_positions() const {
    std::vector<std::array<double, 3>> positions;
    for (const DicomFrameLocation& slice : slices_) {
      const auto& position = get_dicom_frame(slice).position;
      if (!position) return {};
      positions.push_back(*position);
    }
    return positions;
  }

  [[nodiscard]] std::optional<int64_t> find_unordered_slice() const {
    const auto match = std::ranges::adjacent_find(
        slices_, [](const DicomFrameLocation& slice, const DicomFrameLocation& next_slice) {
          const auto& position = get_dicom_frame(slice).position;
          return slice.file != next_slice.file && position &&
                 position == get_dicom_frame(next_slice).position &&
                 get_dicom_sort_key(slice) == get_dicom_sort_key(next_slice);
        });
    if (match == slices_.end()) return std::nullopt;
    return match - slices_.begin();
  }

  [[nodiscard]] int64_t get_slice_count() const override { return std::ssize(slices_); }
  [[nodiscard]] Extent get_extent() const override { return files_.front()->get_extent(); }

  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override {
    slices_[index].file->read_region(slices_[index].frame_index, region, pixels);
  }

  [[nodiscard]] std::string describe_slice(int64_t index) const override {
    return slices_[index].file->describe_slice(slices_[index].frame_index);
  }

  [[nodiscard]] Bytes get_workspace_bytes(int thread_count) const override {
    Bytes max_bytes = 0;
    for (const auto& file : files_) {
      max_bytes = std::max(max_bytes, file->get_workspace_bytes(thread_count));
    }
    return max_bytes;
  }

  [[nodiscard]] Bytes get_index_bytes() const override {
    Bytes total_bytes = get_slice_count() * Bytes{sizeof(DicomFrameLocation)};
    for (const auto& file : files_) total_bytes += file->get_index_bytes();
    return total_bytes;
  }

 private:
  DicomFileList files_;
  std::vector<DicomFrameLocation> slices_;
};

void check_same_series(const DicomHeader& reference, const DicomHeader& header) {
  if (header.series_uid != reference.series_uid) {
    throw InputError(
        "{} and {} belong to two series (Series Instance UID `{}` and `{}`); store each series in "
        "a separate directory",
        reference.path.string(), header.path.string(), reference.series_uid, header.series_uid);
  }
  if (header.stored_extent != reference.stored_extent) {
    throw InputError(
        "{} is {} x {}, but {} in the same series is {} x {}; remove one of them from the input",
        header.path.string(), header.stored_extent.height, header.stored_extent.width,
        reference.path.string(), reference.stored_extent.height, reference.stored_extent.width);
  }
}

Stack create_series_stack(DicomFileList files) {
  const DicomHeader& first_header = files.front()->get_header();
  if (!first_header.unit_warning.empty()) {
    spdlog::warn("{}: {}; assuming Hounsfield units", first_header.path.string(),
                 first_header.unit_warning);
  }
  Stack stack;
  stack.path = files.size() == 1 ? first_header.path : first_header.path.parent_path();
  stack.storage_type = StorageType::kHounsfield;
  const auto reader = std::make_shared<DicomSeriesReader>(std::move(files));
  stack.positions = reader->list_positions();
  stack.reader = reader;
  return stack;
}

/// Removes the secondary captures from a list that also has CT images, and returns their paths.
/// A series of captures at several locations is kept, because converters store volumes that way.
std::vector<fs::path> remove_secondary_captures(std::vector<DicomHeader>& headers) {
  constexpr size_t kMinVolumeLocationCount = 3;
  if (std::ranges::all_of(headers, &DicomHeader::is_secondary_capture)) return {};
  std::map<std::string, std::set<double>> locations_by_series;
  for (const DicomHeader& header : headers) {
    if (!header.is_secondary_capture) continue;
    for (const DicomFrame& frame : header.frames) {
      locations_by_series[header.series_uid].insert(frame.slice_location);
    }
  }
  std::vector<fs::path> removed_paths;
  std::erase_if(headers, [&](const DicomHeader& header) {
    const bool is_skipped =
        header.is_secondary_capture &&
        locations_by_series.at(header.series_uid).size() < kMinVolumeLocationCount;
    if (is_skipped) removed_paths.push_back(header.path);
    return is_skipped;
  });
  return removed_paths;
}

/// Returns the headers of the files that contain CT slices, and logs the other files.
std::vector<DicomHeader> read_ct_headers(const std::vector<fs::path>& paths) {
  std::vector<DicomHeader> headers;
  std::map<DicomSkipReason, std::vector<fs::path>> paths_by_skip_reason;
  for (const fs::path& path : paths) {
    auto result = read_dicom_header(path);
    if (auto* header = std::get_if<DicomHeader>(&result)) {
      headers.push_back(std::move(*header));
    } else {
      paths_by_skip_reason[std::get<DicomSkipReason>(result)].push_back(path);
    }
  }
  std::ranges::move(remove_secondary_captures(headers),
                    std::back_inserter(paths_by_skip_reason[kSecondaryCaptureReason]));
  for (const auto& [reason, skipped_paths] : paths_by_skip_reason) {
    log_skipped_files(reason, skipped_paths);
  }
  return headers;
}

/// Returns null if `stack` is not a DICOM series.
const DicomSeriesReader* get_series_reader(const Stack& stack) {
  return dynamic_cast<const DicomSeriesReader*>(stack.reader.get());
}

}  // namespace

bool is_dicom(std::string_view header_bytes) {
  constexpr size_t kPreambleBytes = 128;
  if (header_bytes.size() > kPreambleBytes &&
      header_bytes.substr(kPreambleBytes).starts_with("DICM")) {
    return true;
  }
  // Without a preamble, a file starts with group 0002 or 0008; both contain a standard UID.
  return (header_bytes.starts_with(std::string_view("\x02\0", 2)) ||
          header_bytes.starts_with(std::string_view("\x08\0", 2))) &&
         header_bytes.find("1.2.840.10008.") != std::string_view::npos;
}

std::vector<Stack> open_dicom(const std::vector<fs::path>& paths, const OpenOptions& /*options*/) {
  std::vector<DicomFileList> files_by_series;
  std::map<fs::path, size_t> series_index_by_directory;
  for (DicomHeader& header : read_ct_headers(paths)) {
    const auto [entry, is_new] =
        series_index_by_directory.emplace(header.path.parent_path(), files_by_series.size());
    DicomFileList& files = is_new ? files_by_series.emplace_back() : files_by_series[entry->second];
    if (!is_new) check_same_series(files.front()->get_header(), header);
    files.push_back(std::make_shared<DicomFileReader>(std::move(header)));
  }
  std::vector<Stack> stacks;
  stacks.reserve(files_by_series.size());
  for (DicomFileList& files : files_by_series) {
    stacks.push_back(create_series_stack(std::move(files)));
  }
  return stacks;
}

std::vector<Stack> split_by_file(const Stack& stack) {
  const DicomSeriesReader* series = get_series_reader(stack);
  if (series == nullptr) return {stack};
  std::vector<Stack> stacks;
  for (const auto& file : series->get_files()) {
    stacks.push_back({.path = file->get_header().path,
                      .reader = file,
                      .storage_type = stack.storage_type,
                      .format = stack.format});
  }
  return stacks;
}

DicomFrameLocation locate_frame(const Stack& series, int64_t slice_index) {
  return dynamic_cast<const DicomSeriesReader&>(*series.reader).locate_frame(slice_index);
}

std::string get_patient_id(const Stack& stack) {
  const DicomSeriesReader* series = get_series_reader(stack);
  return series == nullptr ? "" : series->get_files().front()->get_header().patient_id;
}

std::string get_patient_name(const Stack& stack) {
  const DicomSeriesReader* series = get_series_reader(stack);
  return series == nullptr ? "" : series->get_files().front()->get_header().patient_name;
}

std::optional<int64_t> find_unordered_slice(const Stack& stack) {
  const DicomSeriesReader* series = get_series_reader(stack);
  return series == nullptr ? std::nullopt : series->find_unordered_slice();
}

}  // namespace denoise::io
