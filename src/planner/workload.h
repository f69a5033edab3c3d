#pragma once

#include <initializer_list>
#include <vector>

#include "core/extent.h"
#include "core/memory_reservation.h"
#include "graph/fusion.h"

namespace denoise::planner {

/// The largest calls that an engine must support, and the memory that other components reserve.
struct Workload {
  int batch_size = 0;       // slices per training step on this rank; 0 for inference only
  Extent training_extent;   // of a slice or a patch
  Extent inference_extent;  // of the largest image; empty for training only
  std::vector<MemoryReservation> reservations;

  /// Whether a backward pass also computes the gradient with respect to the input. The caller owns
  /// that tensor, so the plan does not include it.
  bool input_requires_grad = false;
  /// Whether the engine reads each chunk on demand, instead of receiving the batch as tensors.
  bool is_batch_streamed = false;
  /// Whether the outputs of all chunks are required before the backward pass of any starts, as for
  /// a loss that the caller computes. Implied by `input_requires_grad`.
  bool has_separate_backward = false;
  /// The output pixels on each side of a tile that the loss of a training step also reads.
  int output_halo = 0;

  [[nodiscard]] graph::FusionOptions get_fusion_options() const {
    return {input_requires_grad, has_separate_backward || input_requires_grad};
  }

  [[nodiscard]] bool has_training() const { return batch_size > 0; }
  [[nodiscard]] bool has_inference() const { return inference_extent.get_pixel_count() > 0; }
};

/// Builds a workload from the reservations of several components, in the order given.
Workload create_workload(
    int batch_size, Extent training_extent, Extent inference_extent,
    std::initializer_list<std::vector<MemoryReservation>> component_reservations);

}  // namespace denoise::planner
