#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "data/split/slice_fingerprints.h"
#include "graph/graph.h"
#include "inference/model_domain.h"

namespace at {
class Tensor;
}

namespace denoise::inference {

/// The content of a safetensors file, in host memory. Copies refer to the same immutable tensors.
struct ModelWeights {
  std::filesystem::path path;
  std::string checksum;
  std::shared_ptr<const std::map<std::string, at::Tensor>> tensors;
};

/// Reads the entire file, so it may be deleted afterwards. Throws InputError for an invalid file.
ModelWeights read_weights(const std::filesystem::path& weights_path);

/// A trained network with the metadata of its training data.
struct LoadedModel {
  graph::Graph graph;
  ModelWeights weights;
  std::optional<ModelDomain> domain{};                          // empty for imported weights
  std::optional<data::FingerprintSet> training_fingerprints{};  // empty if they were not recorded
};

}  // namespace denoise::inference
