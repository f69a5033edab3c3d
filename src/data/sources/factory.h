#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "core/bytes.h"
#include "ct/options.h"
#include "data/options.h"
#include "data/sources/data_source.h"

namespace denoise::data {

/// The parameters of a source that are outside the `data` section of a configuration.
struct SourceOptions {
  ct::FbpOptions fbp{};
  std::optional<int> gpu_index{};  // of the FBP; nullopt reconstructs on the CPU
  uint64_t seed = 0;               // of fresh noise
  Bytes disk_reserve_bytes = 0;    // disk space that the caches leave free for checkpoints
};

/// Opens a PairedImageSource if `data_options.is_paired()`, and otherwise a LodopabSource, which is
/// wrapped in a FreshNoiseSource if the training noise is simulated. Validates the files and logs
/// the splits and the caches. Throws InputError for unusable data.
std::shared_ptr<const DataSource> open_data_source(const DataOptions& data_options,
                                                   const SourceOptions& source_options = {});

}  // namespace denoise::data
