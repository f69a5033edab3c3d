#pragma once

#include <optional>
#include <string>

#include "data/statistics/image_sample.h"
#include "inference/model_domain.h"

namespace denoise::inference {

/// A difference between an input and a model's training domain.
struct DomainMismatch {
  std::string kind;     // "source", "units", "intensity" or "noise"; stored in outputs
  std::string message;  // the actual value and the expected value
  std::string remedy;
};

/// The properties of an input that do not depend on its value map.
struct InputProfile {
  data::ImageSample sample;  // in stored values
  io::StorageType storage_type = io::StorageType::kFloat;
  bool is_sinogram = false;  // true: `sample` describes the reconstructions
};

/// Compares `input`, normalized by `value_map`, with `domain`. `is_value_range_explicit` means that
/// `--set data.values` specified `value_map`.
std::optional<DomainMismatch> find_domain_mismatch(const ModelDomain& domain,
                                                   const InputProfile& input,
                                                   const data::ValueMap& value_map,
                                                   bool is_value_range_explicit);

}  // namespace denoise::inference
