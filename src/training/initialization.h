#pragma once

#include "engine/model.h"
#include "optim/image_statistics.h"
#include "optim/standardization.h"

namespace denoise::training {

/// Adapts the default initialization of `model` to the data, in place. A residual network starts as
/// the identity. The output of any other network starts near `statistics.mean`, where a final ReLU
/// has a nonzero gradient.
void initialize_weights(engine::Model& model, const optim::Standardization& standardization,
                        const optim::ImageStatistics& statistics);

}  // namespace denoise::training
