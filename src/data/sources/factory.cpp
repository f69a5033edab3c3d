#include "data/sources/factory.h"

#include <spdlog/spdlog.h>

#include "ct/fbp.h"
#include "data/sources/fresh_noise_source.h"
#include "data/sources/lodopab_source.h"
#include "data/sources/paired_image_source.h"

namespace denoise::data {

std::shared_ptr<const DataSource> open_data_source(const DataOptions& data_options,
                                                   const SourceOptions& source_options) {
  data_options.validate_paths();
  if (data_options.is_paired()) {
    if (data_options.noise_mode == NoiseMode::kFresh) {
      spdlog::warn("ignoring `data.noise: fresh`, which applies to `data.path`, not `data.inputs`");
    }
    auto source =
        std::make_shared<PairedImageSource>(data_options, source_options.disk_reserve_bytes);
    source->prepare_splits();
    return source;
  }
  auto source = std::make_shared<LodopabSource>(
      data_options, ct::create_fbp(source_options.fbp, source_options.gpu_index),
      source_options.seed, source_options.disk_reserve_bytes);
  if (const std::optional<NoiseSimulator>& simulator = source->get_noise_simulator()) {
    return std::make_shared<FreshNoiseSource>(source, *simulator);
  }
  return source;
}

}  // namespace denoise::data
