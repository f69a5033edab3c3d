#pragma once

// The contract between the engine and a device's kernels. Tensors are dense and channels-last:
// slices x height x width x channels. All pointers refer to device memory that the caller owns.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/bytes.h"
#include "core/extent.h"
#include "graph/op.h"
#include "graph/tensor_spec.h"

namespace denoise::kernels {

using graph::DType;
using graph::get_element_bytes;
using graph::TensorSpec;

/// The kernel family that a back end selects for an operation; see lowering.h.
enum class KernelKind : uint8_t {
  kConvolution,
  kTransposedConvolution,
  kMaxPool,
  kPad,
  kGroupNorm,
  kUpsample,
  kSum,
  kConcat,
  kLibtorch,  // the back end has no native kernel
  kNone,      // for an EliminatedOp
};

/// An operation that is never the `op` of a kernel: the input, or one that consumers apply on load.
template <typename Op>
concept EliminatedOp =
    std::same_as<Op, graph::ops::Input> || (Op::kFusionRole != graph::FusionRole::kStandalone &&
                                            Op::kFusionRole != graph::FusionRole::kConcatenation);

inline constexpr Bytes kAlignment = 256;

/// The static description of one fused op. Sizes are passed with each call.
struct KernelSpec {
  graph::Op op;                    // as in graph::FusedOp
  std::vector<TensorSpec> inputs;  // distinct tensors, in concatenation order
  TensorSpec output;
  bool is_training = true;             // false: backward() and store_gradients() are never called
  bool needs_grad_input = true;        // false: every GradInput is null, as in the first layer
  bool is_hopper = false;              // the device is a GPU with Hopper's matrix instructions
  bool use_libtorch = false;           // even if the back end has a native kernel
  bool has_transposed_weight = false;  // as in graph::FusedOp; libtorch::wrap_backend handles it

  [[nodiscard]] bool is_convolution() const { return std::holds_alternative<graph::ops::Conv>(op); }

  /// The convolution's attributes; for any other operation, those of a 1 x 1 convolution.
  [[nodiscard]] graph::ops::Conv get_conv() const {
    return is_convolution() ? std::get<graph::ops::Conv>(op) : graph::ops::Conv{};
  }

  /// The channel count of the concatenated inputs.
  [[nodiscard]] int get_input_channel_count() const {
    int channel_count = 0;
    for (const TensorSpec& input : inputs) channel_count += input.channel_count;
    return channel_count;
  }

  /// Nothing, a weight, or a weight and a bias.
  [[nodiscard]] std::vector<graph::ParameterSpec> list_parameters() const {
    return graph::list_parameters(op, get_input_channel_count());
  }

  /// Zero without a weight. A bias has one element per output channel.
  [[nodiscard]] int64_t count_weight_elements() const {
    const std::vector<graph::ParameterSpec> parameters = list_parameters();
    return parameters.empty() ? 0 : parameters.front().count_elements();
  }

  /// The state that `has_transposed_weight` requires in addition to the convolution's.
  [[nodiscard]] Bytes get_transposed_weight_bytes() const {
    if (!has_transposed_weight) return 0;
    return round_up(count_weight_elements() * Bytes{sizeof(float)}, kAlignment);
  }
};

/// The sizes of one call, in pixels. `input` and `output` are the full tensors, or regions of
/// them such that `input` contains every pixel that `output` depends on. Kernel::backward of the
/// CUDA back end supports only full tensors.
struct Geometry {
  int slice_count = 0;
  Extent input;
  Extent output;
  Offset input_origin;
  Offset output_origin;
  Extent full_input;
  Extent full_output;

  /// The zero padding above and to the left of `input`; a negative value skips input pixels. The
  /// padding below and to the right is implied by `output`.
  [[nodiscard]] Offset get_padding(const graph::ops::Conv& conv) const {
    return {conv.padding + input_origin.y - output_origin.y * conv.stride,
            conv.padding + input_origin.x - output_origin.x * conv.stride};
  }

  auto operator<=>(const Geometry&) const = default;
};

/// A stored tensor y, which a kernel reads as z = activate(scale * y + shift). Padding applies to
/// z.
struct KernelInput {
  const void* data = nullptr;
  Extent stored_extent;          // of `data`
  Offset crop_offset;            // the origin of Geometry::input in `data`
  const float* scale = nullptr;  // per channel; `scale` and `shift` are null without BatchNorm
  const float* shift = nullptr;
  float negative_slope = 1;  // 0 for ReLU, 1 for no activation
};

/// The gradient of the loss with respect to the kernel's output y, which is
/// gradient_factor * gradient + y_factor * y + offset with per-channel coefficients: BatchNorm's
/// backward pass, given its sums. Without BatchNorm, only `gradient` is non-null.
struct GradOutput {
  const void* gradient = nullptr;
  const void* y = nullptr;
  const float* gradient_factor = nullptr;
  const float* y_factor = nullptr;
  const float* offset = nullptr;
};

/// The destination of one input's gradient d: the gradient with respect to z, times the
/// activation's derivative. Pixels outside the crop are not written.
struct GradInput {
  void* gradient = nullptr;  // in the layout of KernelInput::data; null if not requested
  bool accumulate = false;   // add d to `gradient` instead of overwriting it
  double* sums = nullptr;    // optional, 2 x channels: accumulates sum(d), then sum(d * y)
};

/// The scratch memory that a kernel requires.
struct Footprint {
  Bytes state_bytes = 0;      // exclusive, from load_weights() until store_gradients()
  Bytes workspace_bytes = 0;  // valid during one call, so all kernels use the same buffer
};

/// The buffers that satisfy a Footprint, each aligned to kAlignment.
struct KernelMemory {
  std::byte* state = nullptr;
  std::span<std::byte> workspace;
};

/// One fused op on one device. Not thread-safe. On a CPU, the same sequence of calls produces
/// bit-identical results, regardless of which optional results are requested.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Begins a step and zeroes the weight gradient. `weight` and `bias` have PyTorch's shapes, and
  /// are null if absent. They must remain valid and unchanged until the next call of this function.
  virtual void load_weights(const float* /*weight*/, const float* /*bias*/,
                            KernelMemory /*memory*/) {}

  /// Writes y. `sums` is optional, 2 x channels: accumulates sum(y), then sum(y * y).
  virtual void forward(const Geometry& geometry, std::span<const KernelInput> inputs, void* y,
                       double* sums, KernelMemory memory) = 0;

  /// Writes one GradInput per input. With `compute_weight_gradient`, also accumulates the weight
  /// gradient of these slices.
  virtual void backward(const Geometry& geometry, std::span<const KernelInput> inputs,
                        const GradOutput& grad_output, std::span<const GradInput> grad_inputs,
                        bool compute_weight_gradient, KernelMemory memory) = 0;

  /// Ends a step and writes the gradients, in the parameters' shapes. `bias_gradient` may be null.
  /// A convolution requires that if GradOutput had coefficients, because BatchNorm cancels its
  /// bias.
  virtual void store_gradients(float* /*weight_gradient*/, float* /*bias_gradient*/,
                               KernelMemory /*memory*/) {}
};

}  // namespace denoise::kernels
