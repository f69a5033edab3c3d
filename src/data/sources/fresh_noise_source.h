#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "ct/fbp.h"
#include "data/sources/data_source.h"
#include "data/transforms/workspace_pool.h"

namespace denoise::data {

/// Simulates and reconstructs one low-dose scan per epoch of a stack of ground truth.
struct NoiseSimulator {
  std::shared_ptr<const io::SliceReader> transmissions;  // see create_transmission_reader()
  std::shared_ptr<const ct::Fbp> fbp;
  std::shared_ptr<WorkspacePool> workspace_pool;  // may be null
  double photon_count = 0;                        // per detector bin
  uint64_t seed = 0;

  /// Returns a thread-safe reader of reconstructions, whose noise depends only on `seed`, `epoch`
  /// and the slice index.
  [[nodiscard]] std::shared_ptr<const io::SliceReader> create_inputs(int epoch) const;
};

/// Replaces the training inputs of another source with a new noise realization in each epoch.
class FreshNoiseSource final : public DataSource {
 public:
  /// `simulator.transmissions` has one slice for each slice of the training targets' reader.
  FreshNoiseSource(std::shared_ptr<const DataSource> base_source, NoiseSimulator simulator);

  [[nodiscard]] Dataset open_split(Split split, std::optional<int> epoch) const override;
  [[nodiscard]] DatasetMetadata get_metadata() const override;
  void prefault_workspaces() const override { base_source_->prefault_workspaces(); }

 private:
  std::shared_ptr<const DataSource> base_source_;
  NoiseSimulator simulator_;
};

}  // namespace denoise::data
