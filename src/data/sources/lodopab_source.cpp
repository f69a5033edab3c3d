#include "data/sources/lodopab_source.h"

#include <spdlog/fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "core/error.h"
#include "core/format.h"
#include "data/adjacency/series_detection.h"
#include "data/content_hash.h"
#include "data/sources/lodopab_noise.h"
#include "data/sources/lodopab_pipeline.h"
#include "io/concat_reader.h"

namespace denoise::data {
namespace {

void log_shard_counts(const LodopabDirectory& directory) {
  std::vector<std::string> descriptions;
  for (const auto& [split_name, files] : directory.splits) {
    const int64_t shard_count =
        std::max(std::ssize(files.observation_paths), std::ssize(files.target_paths));
    descriptions.push_back(fmt::format("{} ({})", split_name, format_count(shard_count, "shard")));
  }
  spdlog::info("Found in {}: {}", directory.path.string(), fmt::join(descriptions, ", "));
}

/// Opens the shards of a split, and adds their content to `fingerprint`.
std::vector<Shard> open_and_hash_shards(const LodopabDirectory& directory,
                                        const std::string& split_name, ObservationPolicy policy,
                                        SelectionVersion version, Hasher& fingerprint) {
  std::vector<Shard> shards = open_shards(directory, split_name, policy, version);
  const int first_index = shards.front().index;
  const int last_index = shards.back().index;
  if (const int64_t missing_count = last_index - first_index + 1 - std::ssize(shards);
      missing_count > 0) {
    spdlog::warn("the {} split is missing {} between {:03} and {:03}", split_name,
                 format_count(missing_count, "shard"), first_index, last_index);
  }
  for (const auto reader_member : {&Shard::observations, &Shard::targets}) {
    if (!(shards.front().*reader_member)) continue;
    std::vector<std::shared_ptr<const io::SliceReader>> readers;
    readers.reserve(shards.size());
    for (const Shard& shard : shards) readers.push_back(shard.*reader_member);
    const io::ConcatReader slices(std::move(readers));
    if (slices.get_slice_count() == 0) {
      throw InputError("the {} split in {} has no slices", split_name, directory.path.string());
    }
    hash_content(fingerprint, slices);
  }
  return shards;
}

/// LoDoPaB-CT's generator adds continuous noise to all ground truth, so a published split has no
/// duplicates and need not be searched for them.
bool has_published_size(const std::string& split_name, const Dataset& dataset) {
  if (split_name == "train") return dataset.size() == kLodopabTrainSliceCount;
  if (split_name == "validation") return dataset.size() == kLodopabValidationSliceCount;
  return dataset.size() == kLodopabTestSliceCount;
}

DatasetSplits hold_out_validation(const Dataset& dataset, const std::vector<Shard>& shards,
                                  const LodopabDirectory& directory, const std::string& split_name,
                                  const DataOptions& options, Hasher& fingerprint) {
  const std::filesystem::path& list_path = directory.splits.at(split_name).patient_list_path;
  const std::vector<int64_t> patient_ids =
      list_path.empty() ? std::vector<int64_t>{} : read_shard_patients(shards, list_path);
  return create_holdout_split(
      dataset,
      {.dataset_name = fmt::format("the {} split", split_name),
       .validation_fraction = options.validation_fraction,
       .patient_ids = patient_ids,
       .missing_patients_reason =
           list_path.empty() ? fmt::format("there is no patient_ids_rand_{}.csv", split_name)
                             : fmt::format("{} lists only one patient", list_path.string()),
       .selection_version = options.selection_version,
       .has_distinct_targets = has_published_size(split_name, dataset)},
      fingerprint);
}

void log_fresh_noise(const DataOptions& options, double photon_count,
                     ObservationPolicy validation_policy) {
  if (options.noise_mode != NoiseMode::kFresh) {
    spdlog::warn("{} has no observation files, so all noise is simulated from the ground truth",
                 options.lodopab_directory.string());
  }
  spdlog::info("Each epoch simulates fresh noise of {} photons per bin; validation uses {}",
               photon_count,
               validation_policy == ObservationPolicy::kIgnored ? "a fixed noise realization"
                                                                : "the stored observations");
}

}  // namespace

LodopabSource::LodopabSource(DataOptions options, std::shared_ptr<const ct::Fbp> fbp, uint64_t seed,
                             Bytes disk_reserve_bytes)
    : options_(std::move(options)),
      directory_(options_.lodopab_directory),
      fbp_(std::move(fbp)),
      seed_(seed),
      disk_reserve_bytes_(disk_reserve_bytes) {
  check_no_adjacent_sinograms(options_.lodopab_directory, options_.adjacent_slice_count);
  if (options_.input_channel_count == 1 && options_.target_channel_count == 1) return;
  throw InputError("the slices of {} have 1 channel, but the model has {} and {}",
                   options_.lodopab_directory.string(),
                   format_count(options_.input_channel_count, "input channel"),
                   format_count(options_.target_channel_count, "output channel"));
}

Dataset LodopabSource::open_split(Split split, std::optional<int> /*epoch*/) const {
  const DatasetSplits& splits = get_training_setup().splits;
  return split == Split::kTrain ? splits.training : splits.validation;
}

DatasetMetadata LodopabSource::get_metadata() const { return get_training_setup().metadata; }

void LodopabSource::prefault_workspaces() const {
  get_training_setup().workspace_pool->prefault_buffers();
}

const std::optional<NoiseSimulator>& LodopabSource::get_noise_simulator() const {
  return get_training_setup().noise_simulator;
}

EvaluationSplit LodopabSource::open_named_split(const std::string& split_name) const {
  if (!directory_.splits.contains(split_name)) {
    std::vector<std::string> split_names;
    split_names.reserve(directory_.splits.size());
    for (const auto& [name, files] : directory_.splits) split_names.push_back(name);
    throw InputError("{} has no {} split, only {}{}", directory_.path.string(), split_name,
                     fmt::join(split_names, ", "), directory_.archive_hint);
  }
  if (split_name == "challenge") {
    throw InputError("the challenge split has no ground truth to score against; use `apply` on it");
  }
  const std::optional<double> photon_count = resolve_photon_count(directory_, options_);
  const ObservationPolicy policy =
      select_evaluation_policy(directory_.splits.at(split_name), photon_count.has_value());
  const std::vector<Shard> shards = open_shards(directory_, split_name, policy);
  if (const int64_t missing_count = shards.back().index + 1 - std::ssize(shards);
      missing_count > 0) {
    spdlog::warn("the {} split is missing {} before {}, so the scores cover only a subset of it",
                 split_name, format_count(missing_count, "shard"),
                 shards.back().target_path.string());
  }
  EvaluationSplit split{LodopabPipeline(fbp_, photon_count).create_dataset(split_name, shards), {}};
  if (policy == ObservationPolicy::kIgnored) {
    split.photon_count = photon_count;
    spdlog::warn(
        "the {} split has no observation files, so the scores are for noise simulated from its "
        "ground truth, not for the published noise",
        split_name);
  }
  return split;
}

std::string LodopabSource::select_training_split_name() const {
  for (const char* split_name : {"train", "validation", "test"}) {
    if (directory_.splits.contains(split_name)) return split_name;
  }
  throw InputError("{} has no ground truth, expected a train, validation or test split{}",
                   directory_.path.string(), directory_.archive_hint);
}

const LodopabSource::TrainingSetup& LodopabSource::get_training_setup() const {
  if (!training_setup_) training_setup_ = create_training_setup();
  return *training_setup_;
}

LodopabSource::TrainingSetup LodopabSource::create_training_setup() const {
  log_shard_counts(directory_);
  const std::string split_name = select_training_split_name();
  const std::optional<double> photon_count = resolve_photon_count(directory_, options_);
  if (options_.photon_count && !photon_count) {
    throw InputError(
        "`data.photons` is {}, but it applies only to simulated noise; remove it, or set "
        "`data.noise: fresh`",
        *options_.photon_count);
  }
  const LodopabPipeline pipeline(fbp_, photon_count, options_, disk_reserve_bytes_);
  const bool needs_holdout = split_name != "train" || !directory_.splits.contains("validation");
  const ObservationPolicy validation_policy = select_evaluation_policy(
      directory_.splits.at(needs_holdout ? split_name : "validation"), photon_count.has_value());
  // With fresh noise, only a holdout needs fixed inputs for the training shards.
  const bool needs_fixed_inputs = !photon_count || needs_holdout;

  TrainingSetup setup;
  Hasher fingerprint;
  const std::vector<Shard> shards = open_and_hash_shards(
      directory_, split_name, needs_fixed_inputs ? validation_policy : ObservationPolicy::kIgnored,
      options_.selection_version, fingerprint);
  if (photon_count) setup.noise_simulator = pipeline.create_noise_simulator(shards, seed_);
  const Dataset dataset = needs_fixed_inputs ? pipeline.create_dataset(split_name, shards)
                                             : Dataset{setup.noise_simulator->create_inputs(0),
                                                       pipeline.create_targets(shards)};
  if (needs_holdout) {
    setup.splits =
        hold_out_validation(dataset, shards, directory_, split_name, options_, fingerprint);
  } else {
    const std::vector<Shard> validation_shards = open_and_hash_shards(
        directory_, "validation", validation_policy, options_.selection_version, fingerprint);
    setup.splits = {dataset, pipeline.create_dataset("validation", validation_shards)};
    spdlog::info("Training on the train split ({}) and validating on the validation split ({})",
                 format_count(dataset.size(), "slice"),
                 format_count(setup.splits.validation.size(), "slice"));
  }
  if (split_name != "train") {
    spdlog::warn(
        "training on the {0} split, because there is no train split; this model's scores on the "
        "{0} split are not comparable with published scores",
        split_name);
  }
  if (photon_count) {
    fingerprint.update(std::bit_cast<uint64_t>(*photon_count));
    if (validation_policy == ObservationPolicy::kIgnored) {
      setup.metadata.validation_photon_count = photon_count;
    }
    log_fresh_noise(options_, *photon_count, validation_policy);
  }
  pipeline.log_configuration();
  const Dataset& validation = setup.splits.validation;
  if (!needs_holdout &&
      !(has_published_size("train", dataset) && has_published_size("validation", validation))) {
    check_no_overlap(*dataset.targets, *validation.targets, options_);
  }
  setup.metadata.fingerprint = fingerprint.get_hex_digest();
  setup.metadata.is_reconstructed = true;
  setup.workspace_pool = pipeline.get_workspace_pool();
  return setup;
}

}  // namespace denoise::data
