#pragma once

// BatchNorm on overlapping tiles. A pixel in a halo is computed by several tiles, but must enter
// the statistics, and receive their gradient, in exactly one: the tile whose interior contains it.
// `y` and `gradient` point to the channels-last region `placement.output` of one slice on `device`.

#include <c10/core/Device.h>

#include "graph/placement.h"
#include "graph/tensor_spec.h"
#include "kernels/batch_norm.h"

namespace denoise::engine {

/// Adds sum(y) and sum(y * y) over the interior to `batch_norm.sums`.
void accumulate_interior_sums(const kernels::BatchNormArgs& batch_norm, const void* y,
                              graph::DType dtype, const graph::Placement& placement,
                              c10::Device device);

/// A kernel adds the statistics' term y_factor * y + offset to every pixel (kernels::GradOutput).
/// Modifies `gradient` in the halo so that this term cancels there. Call it once per gradient.
void cancel_halo_statistics_gradient(const kernels::BatchNormArgs& batch_norm, const void* y,
                                     void* gradient, graph::DType dtype,
                                     const graph::Placement& placement, c10::Device device);

}  // namespace denoise::engine
