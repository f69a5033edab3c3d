#include "data/sources/fresh_noise_source.h"

#include <utility>

#include "core/hasher.h"
#include "data/transforms/reconstruction_reader.h"
#include "data/transforms/sinogram_simulation.h"

namespace denoise::data {

std::shared_ptr<const io::SliceReader> NoiseSimulator::create_inputs(int epoch) const {
  const uint64_t epoch_seed = Hasher().update("fresh").update(seed).update(epoch).get_digest();
  return std::make_shared<ReconstructionReader>(
      create_noisy_sinogram_reader(transmissions, photon_count, epoch_seed), fbp, workspace_pool);
}

FreshNoiseSource::FreshNoiseSource(std::shared_ptr<const DataSource> base_source,
                                   NoiseSimulator simulator)
    : base_source_(std::move(base_source)), simulator_(std::move(simulator)) {}

Dataset FreshNoiseSource::open_split(Split split, std::optional<int> epoch) const {
  Dataset dataset = base_source_->open_split(split, epoch);
  if (split == Split::kTrain && epoch) dataset.inputs = simulator_.create_inputs(*epoch);
  return dataset;
}

DatasetMetadata FreshNoiseSource::get_metadata() const {
  DatasetMetadata metadata = base_source_->get_metadata();
  metadata.has_fresh_noise = true;
  return metadata;
}

}  // namespace denoise::data
