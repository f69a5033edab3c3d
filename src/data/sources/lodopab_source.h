#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "ct/fbp.h"
#include "data/sources/data_source.h"
#include "data/sources/fresh_noise_source.h"
#include "data/sources/lodopab_files.h"
#include "data/split/holdout.h"

namespace denoise::data {

/// A dataset to score, and the dose of its noise if that is simulated.
struct EvaluationSplit {
  Dataset dataset;
  std::optional<double> photon_count;
};

/// Pairs of FBP reconstructions and ground truth from a directory in LoDoPaB-CT's layout.
///
/// The constructor only lists the files. The training and validation splits are opened, validated
/// and logged on first use, so that scoring another split does not depend on them. Their inputs
/// are the same in every epoch; open_data_source() adds a FreshNoiseSource where required.
class LodopabSource final : public DataSource {
 public:
  /// `seed` determines the simulated training noise. The caches leave `disk_reserve_bytes` free.
  /// Throws InputError if `options.lodopab_directory` contains no shards.
  LodopabSource(DataOptions options, std::shared_ptr<const ct::Fbp> fbp, uint64_t seed = 0,
                Bytes disk_reserve_bytes = 0);

  [[nodiscard]] Dataset open_split(Split split, std::optional<int> epoch) const override;
  [[nodiscard]] DatasetMetadata get_metadata() const override;
  void prefault_workspaces() const override;

  /// Returns the simulator of the training noise, or nullopt if training uses stored observations.
  [[nodiscard]] const std::optional<NoiseSimulator>& get_noise_simulator() const;

  /// Opens all shards of `split_name` without caches. Throws InputError if the split is missing,
  /// invalid or has no ground truth.
  [[nodiscard]] EvaluationSplit open_named_split(const std::string& split_name) const;

  [[nodiscard]] const LodopabDirectory& get_directory() const { return directory_; }

  /// Returns the first of "train", "validation" and "test" that exists. Throws InputError if none
  /// does.
  [[nodiscard]] std::string select_training_split_name() const;

 private:
  struct TrainingSetup {
    DatasetSplits splits;
    DatasetMetadata metadata;
    std::optional<NoiseSimulator> noise_simulator;
    std::shared_ptr<WorkspacePool> workspace_pool;
  };

  [[nodiscard]] const TrainingSetup& get_training_setup() const;
  [[nodiscard]] TrainingSetup create_training_setup() const;

  DataOptions options_;
  LodopabDirectory directory_;
  std::shared_ptr<const ct::Fbp> fbp_;
  uint64_t seed_;
  Bytes disk_reserve_bytes_;
  mutable std::optional<TrainingSetup> training_setup_;
};

}  // namespace denoise::data
