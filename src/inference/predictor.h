#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>

#include "core/bytes.h"
#include "core/extent.h"
#include "engine/options.h"
#include "inference/loaded_model.h"
#include "inference/model_input.h"
#include "inference/options.h"

namespace denoise::inference {

/// Host memory that the caller allocates while it processes a batch. The memory plan includes it.
struct CallerMemory {
  Bytes per_slice_bytes = 0;
  Bytes fixed_bytes = 0;
};

/// Slices of one extent, in stored values. `inputs` and `outputs` are contiguous [slice_count,
/// channel_count, height, width] arrays, which the callback may modify. They are valid only during
/// the callback. `inputs` has only the reference channels; see select_reference_channels().
struct PredictionBatch {
  std::span<const int64_t> slice_indices;  // in the InputSequence
  Extent extent;
  int channel_count = 1;  // of the network's output
  std::span<float> inputs;
  std::span<float> outputs;

  [[nodiscard]] std::span<float> get_input(int64_t index) const { return get_slice(inputs, index); }
  [[nodiscard]] std::span<float> get_output(int64_t index) const {
    return get_slice(outputs, index);
  }

  /// Returns slice `index` of any array with the shape of `inputs`.
  [[nodiscard]] std::span<float> get_slice(std::span<float> pixels, int64_t index) const {
    const int64_t element_count = channel_count * extent.get_pixel_count();
    return pixels.subspan(index * element_count, element_count);
  }
};

/// Denoises stored slices in batches, within the memory budget. The outputs have the units of the
/// inputs. Runs in a single process. Not thread-safe.
class Predictor {
 public:
  /// Initializes the device, copies the weights to it and plans the memory. `inputs` must outlive
  /// the Predictor. Throws InputError for unsupported weights, extents or channels, and
  /// MemoryError.
  Predictor(const LoadedModel& model, const InputSequence& inputs,
            const engine::EngineOptions& engine_options, const InferenceOptions& inference_options,
            CallerMemory caller_memory = {}, const std::stop_token& stop_token = {});
  ~Predictor();
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;

  /// Passes the slices to `on_batch` in order, on the calling thread. Throws InputError if an input
  /// or an output is not finite, and Cancelled after a stop request.
  void predict_slices(std::span<const int64_t> slice_indices,
                      const std::function<void(const PredictionBatch&)>& on_batch);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace denoise::inference
