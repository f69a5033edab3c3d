#include "data/sources/paired_image_source.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "core/error.h"
#include "core/format.h"
#include "ct/geometry.h"
#include "data/adjacency/series_detection.h"
#include "data/cache/disk_cache.h"
#include "data/checks/pair_check.h"
#include "data/content_hash.h"
#include "data/patients/patient_ids.h"
#include "data/patients/patient_list.h"
#include "data/transforms/value_map.h"
#include "io/concat_reader.h"
#include "io/dicom/series.h"
#include "io/hdf5/reader.h"

namespace denoise::data {
namespace {

namespace fs = std::filesystem;

void check_contains_images(const io::Collection& collection) {
  constexpr int kMinSideLength = 7;  // the size of the SSIM window
  for (const io::Stack& stack : collection.get_stacks()) {
    const Extent extent = stack.reader->get_extent();
    if (extent == ct::kSinogramExtent) {
      throw InputError(
          "{} contains sinograms, expected images; set `data.path` to their directory instead of "
          "`data.inputs`, or convert them with `denoise-train reconstruct`",
          stack.path.string());
    }
    if (std::min(extent.height, extent.width) < kMinSideLength) {
      throw InputError(
          "{0} has slices of {1} x {2}, expected at least {3} x {3}; check that its axes are "
          "N x H x W",
          stack.path.string(), extent.height, extent.width, kMinSideLength);
    }
  }
}

/// Hashes absolute paths, because inputs and targets often have equal file names, sizes and times.
Hasher compute_staging_key(const io::Stack& stack) {
  Hasher key;
  key.update(stack.member);
  if (stack.layout.has_slices_last()) key.update("HWN");
  if (const int channel_count = stack.reader->get_channel_count(); channel_count > 1) {
    key.update(channel_count);
  }
  // Invalidates the entries of version 0.2.0, which decoded some TIFF pages incorrectly.
  if (stack.format->name == "TIFF") key.update("libtiff");
  const auto hash_file_status = [&key](const fs::path& path) {
    key.update(fs::absolute(path).string())
        .update(fs::file_size(path))
        .update(fs::last_write_time(path).time_since_epoch().count());
  };
  for (const io::Stack& file : io::split_by_file(stack)) hash_file_status(file.path);
  for (const fs::path& path : io::list_linked_files(stack)) hash_file_status(path);
  return key;
}

/// Concatenates `stacks` in normalized values, and checks and logs the mapping of each sample type.
/// `staging_cache` may be null.
std::shared_ptr<const io::SliceReader> normalize_stacks(const std::vector<io::Stack>& stacks,
                                                        const char* label, const ValueRange& range,
                                                        DiskCache* staging_cache) {
  using SampleType = std::pair<io::StorageType, std::optional<io::SampleRange>>;
  struct StackGroup {
    const io::Stack* last_stack = nullptr;
    std::vector<std::shared_ptr<const io::SliceReader>> readers;
  };
  std::map<SampleType, StackGroup> groups;
  std::vector<std::shared_ptr<const io::SliceReader>> normalized_readers;
  for (const io::Stack& stack : stacks) {
    StackGroup& group = groups[{stack.storage_type, stack.sample_range}];
    group.last_stack = &stack;
    group.readers.push_back(stack.reader);
    const auto stored_slices =
        staging_cache != nullptr
            ? staging_cache->wrap_reader(stack.reader, compute_staging_key(stack))
            : stack.reader;
    normalized_readers.push_back(ValueMap(range, stack).wrap_reader(stored_slices));
  }
  for (const auto& [sample_type, group] : groups) {
    const io::ConcatReader stored_slices(group.readers);
    const ValueMap value_map(range, *group.last_stack);
    value_map.check_values(stored_slices);
    const Extent max_extent = stored_slices.get_extent();
    spdlog::info("  {}: {} of up to {} x {} in {}; {}", label,
                 format_count(stored_slices.get_slice_count(), "slice"), max_extent.height,
                 max_extent.width, group.last_stack->format->name, value_map.get_description());
  }
  return std::make_shared<io::ConcatReader>(std::move(normalized_readers));
}

/// Normalizes and checks the pairs, and adds their content to `fingerprint`.
Dataset create_checked_dataset(const PairedStacks& stacks, const DataOptions& options,
                               DiskCache* staging_cache, Hasher& fingerprint) {
  Dataset dataset{normalize_stacks(stacks.inputs, "inputs", options.value_range, staging_cache),
                  normalize_stacks(stacks.targets, "targets", options.value_range, staging_cache)};
  check_pairs(dataset, options, PairUsage::kTraining);
  hash_content(fingerprint, *dataset.inputs);
  hash_content(fingerprint, *dataset.targets);
  return dataset;
}

/// Sets the adjacency of one split, and adds it to `fingerprint`.
void set_split_adjacency(Dataset& dataset, const SliceAdjacency& adjacency, Hasher& fingerprint) {
  dataset.adjacency =
      std::make_shared<SliceAdjacency>(adjacency.restrict_to_subset(dataset.subset));
  const std::vector<int64_t> series_offsets = dataset.adjacency->list_series_offsets();
  fingerprint.update(std::as_bytes(std::span(series_offsets)));
}

void check_has_neighbors(const Dataset& dataset, const DataOptions& options) {
  for (int64_t slice_index = 0; slice_index < dataset.size(); ++slice_index) {
    const int64_t reader_index = dataset.get_reader_index(slice_index);
    if (dataset.adjacency->find_neighbor(reader_index, 1) != reader_index) return;
  }
  throw InputError(
      "`data.adjacent_slice_count` is {}, but no training slice of {} has a known neighbor; "
      "expected "
      "volumes, DICOM series, or consecutively numbered images in one directory",
      options.adjacent_slice_count, options.inputs_path.string());
}

/// Returns one patient ID per slice, or an empty vector if the patients are unknown.
std::vector<int64_t> find_slice_patients(const PairedStacks& stacks, const DataOptions& options) {
  if (!options.patient_list_path.empty()) {
    return read_slice_patients(options.patient_list_path, stacks);
  }
  std::vector<std::string> identifiers;
  if (options.selection_version == SelectionVersion::kV1) {
    std::ranges::transform(stacks.inputs, std::back_inserter(identifiers), io::get_patient_id);
    if (std::ranges::count(identifiers, "") > 0) return {};
  } else {
    identifiers = identify_patients(stacks.inputs);
  }
  std::vector<int64_t> patient_ids(identifiers.size());
  std::ranges::transform(identifiers, patient_ids.begin(), [](const std::string& identifier) {
    return static_cast<int64_t>(Hasher().update(identifier).get_digest());
  });
  return expand_to_slices(patient_ids, stacks.inputs);
}

}  // namespace

PairedImageSource::PairedImageSource(DataOptions options, Bytes disk_reserve_bytes)
    : options_(std::move(options)), disk_reserve_bytes_(disk_reserve_bytes) {
  options_.validate_paths();
}

Dataset PairedImageSource::open_split(Split split, std::optional<int> /*epoch*/) const {
  prepare_splits();
  return split == Split::kTrain ? splits_->training : splits_->validation;
}

DatasetMetadata PairedImageSource::get_metadata() const {
  prepare_splits();
  return metadata_;
}

PairedStacks PairedImageSource::open_stacks(Split split) const {
  const bool uses_validation_paths = split == Split::kValidation && !uses_holdout();
  const fs::path& inputs_path =
      uses_validation_paths ? options_.validation_inputs_path : options_.inputs_path;
  const fs::path& targets_path =
      uses_validation_paths ? options_.validation_targets_path : options_.targets_path;
  const io::Collection inputs(inputs_path, options_.input_channel_count);
  const io::Collection targets(targets_path, options_.target_channel_count);
  check_contains_images(inputs);
  check_contains_images(targets);
  PairedStacks stacks = pair_stacks(inputs, targets, options_.selection_version);
  spdlog::info("Pairing {} with {}", inputs_path.string(), targets_path.string());
  return stacks;
}

SliceAdjacency PairedImageSource::detect_split_series(Split split,
                                                      const PairedStacks& stacks) const {
  DataOptions options = options_;
  // The patient list describes `data.inputs` only.
  if (split == Split::kValidation && !uses_holdout()) options.patient_list_path.clear();
  return detect_series(stacks, options);
}

void PairedImageSource::prepare_splits() const {
  if (splits_) return;
  std::shared_ptr<DiskCache> staging_cache;
  if (options_.staging_directory) {
    staging_cache = std::make_shared<DiskCache>(*options_.staging_directory, disk_reserve_bytes_);
  }
  Hasher fingerprint;
  const PairedStacks stacks = open_stacks(Split::kTrain);
  const Dataset dataset =
      create_checked_dataset(stacks, options_, staging_cache.get(), fingerprint);
  DatasetSplits splits;
  PairedStacks validation_stacks;
  if (uses_holdout()) {
    const std::vector<int64_t> patient_ids = find_slice_patients(stacks, options_);
    splits = create_holdout_split(
        dataset,
        {.dataset_name = options_.inputs_path.string(),
         .validation_fraction = options_.validation_fraction,
         .patient_ids = patient_ids,
         .missing_patients_reason = patient_ids.empty() ? "`data.patients` is not set"
                                                        : "all slices have the same patient ID",
         .selection_version = options_.selection_version},
        fingerprint);
  } else {
    validation_stacks = open_stacks(Split::kValidation);
    splits = {dataset, create_checked_dataset(validation_stacks, options_, staging_cache.get(),
                                              fingerprint)};
    spdlog::info("Training on {} and validating on {} of `data.validation_inputs`",
                 format_count(dataset.size(), "slice"),
                 format_count(splits.validation.size(), "slice"));
  }
  if (staging_cache) staging_cache->log_usage("Staging inputs and targets");
  if (!uses_holdout()) {
    check_no_overlap(*dataset.targets, *splits.validation.targets, options_);
    // With Noise2Noise training and clean validation targets, only the inputs reveal an overlap.
    check_no_overlap(*dataset.inputs, *splits.validation.inputs, options_);
  }
  if (options_.adjacent_slice_count > 0) {
    const SliceAdjacency adjacency = detect_split_series(Split::kTrain, stacks);
    set_split_adjacency(splits.training, adjacency, fingerprint);
    check_has_neighbors(splits.training, options_);
    set_split_adjacency(
        splits.validation,
        uses_holdout() ? adjacency : detect_split_series(Split::kValidation, validation_stacks),
        fingerprint);
  }
  metadata_ = {.fingerprint = fingerprint.get_hex_digest(),
               .value_range = ValueMap(options_.value_range, stacks.inputs.front()).get_range()};
  splits_ = std::move(splits);
}

}  // namespace denoise::data
