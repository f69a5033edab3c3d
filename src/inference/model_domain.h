#pragma once

#include "checkpoint/training_domain.h"
#include "data/statistics/ct_histogram.h"
#include "data/transforms/value_map.h"

namespace denoise::inference {

/// The training domain of a model, with the value map of its training inputs.
struct ModelDomain : checkpoint::TrainingDomain {
  data::ValueMap value_map;

  /// Maps Hounsfield units to normalized values. For unknown units, returns LoDoPaB-CT's scale.
  [[nodiscard]] data::HuScale get_hu_scale() const {
    return units == kHounsfield ? data::HuScale(value_map) : data::HuScale();
  }
};

}  // namespace denoise::inference
