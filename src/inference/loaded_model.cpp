#include "inference/loaded_model.h"

#include "checkpoint/checkpoint.h"
#include "engine/model.h"
#include "io/tensor/safetensors.h"

namespace denoise::inference {

ModelWeights read_weights(const std::filesystem::path& weights_path) {
  auto tensors = std::make_shared<const engine::NamedTensors>(
      io::SafetensorsFile(weights_path).read_tensors());
  return {weights_path, checkpoint::compute_checksum(weights_path), std::move(tensors)};
}

}  // namespace denoise::inference
