#pragma once

// The interface of an operation. Each file in graph/ops defines one struct, named after the file,
// that derives from OpBase and overrides the members whose defaults do not apply. Operations are
// values; their const members are thread-safe. nvcc compiles these headers, so they must not
// include fmt or core/error.h.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/extent.h"

namespace denoise::graph {

inline constexpr int kMaxChannelCount = 4096;
inline constexpr int kMaxShuffleFactor = 64;  // the square root of kMaxChannelCount
inline constexpr double kMaxConstant = 1e30;  // bounds the magnitude of a real-valued attribute
inline constexpr int kMaxStride = 1024;  // also bounds dilation, padding and the upsampling factor

/// The role of an operation in fusion; see fusion.h.
enum class FusionRole : uint8_t {
  kStandalone,     // computes and stores a tensor
  kNormalization,  // a per-channel affine map, applied by the consumers of its input
  kActivation,     // max(x, slope * x), applied by the consumers of its input
  kConcatenation,  // consumers read each input directly
  kCrop,           // consumers read a region of the first input; the others supply only a size
};

/// Left, right, top and bottom, in pixels, as in torch.nn.functional.pad.
using Margins = std::array<int, 4>;

/// A key of a layer in `model.layers`. An omitted key leaves the field at its default. A field is a
/// number, a bool, an enumeration or Margins.
struct Attribute {
  std::string_view name;
  double min = 0;  // inclusive; unused for bool fields and enumerations
  double max = 0;
  bool is_required = false;
  std::optional<int> same_value{};     // if set, the value of the keyword `same` and the default
  std::optional<int> default_value{};  // a default that depends on a preceding field
  std::span<const std::string_view> keywords{};  // of an enumeration, in the order of its values
  std::string_view alias{};                      // another accepted name
  /// Whether the default is omitted from a formatted layer. Output files record a hash of that
  /// text, so a key that is added to a released layer type sets this.
  bool is_default_omitted = false;
};

/// A trainable tensor, in PyTorch's shape. Initial values are uniform in mean +- half_width.
struct ParameterSpec {
  std::string_view name;  // "weight" or "bias"
  std::vector<int64_t> shape;
  double initial_mean = 0;
  double initial_half_width = 0;

  [[nodiscard]] int64_t count_elements() const;
};

/// An inclusive range of pixel indices along one axis.
struct PixelRange {
  int64_t first = 0;
  int64_t last = 0;
};

/// One spatial axis of an operation's full tensors. Lengths are in pixels.
struct Axis {
  bool is_vertical = false;
  int input_length = 0;
  int output_length = 0;
};

/// How to evaluate an operation on a region of its input as if it were a full tensor. Translating
/// the input by `input_stride` pixels translates the output by `output_stride`. The region must be
/// extended by `margin` pixels of any value on each side, as far as the full input allows.
struct Equivariance {
  int input_stride = 1;
  int output_stride = 1;
  int margin = 0;
};

/// Returns `extent` times `factor`. Throws InputError if a side would overflow.
Extent scale_extent(Extent extent, int factor);

/// Throws InputError unless `divisor`, the value of the key `divisor_name`, divides
/// `channel_count`.
void check_channel_divisor(std::string_view divisor_name, int divisor, int channel_count);

/// A per-channel weight and bias, initialized to the identity. Empty unless `is_affine`.
std::vector<ParameterSpec> list_affine_parameters(bool is_affine, int channel_count);

/// The defaults describe a unary elementwise operation without attributes or parameters.
struct OpBase {
  static constexpr FusionRole kFusionRole = FusionRole::kStandalone;
  static constexpr bool kIsVariadic = false;  // true: two or more inputs; false: exactly one

  /// Calls `visit(Attribute, field)` for each field. `op` may be const.
  static void visit_attributes(auto& /*op*/, auto&& /*visit*/) {}

  /// Throws InputError if the attributes conflict with each other or with the first input.
  static void validate(int /*input_channel_count*/) {}

  /// Throws InputError if the inputs' channel counts differ.
  static int infer_channel_count(std::span<const int> input_channel_counts);

  /// Throws InputError if the inputs' extents differ.
  static Extent infer_extent(std::span<const Extent> input_extents);

  /// The input pixels that `output` depends on. The result may extend into the padding.
  static PixelRange compute_input_range(PixelRange output, Axis /*axis*/) { return output; }

  /// False if a region of the output cannot be computed from a nearby region of the input.
  static bool supports_tiles() { return true; }

  static Equivariance get_equivariance() { return {}; }

  /// Nothing, a weight, or a weight and a bias.
  static std::vector<ParameterSpec> list_parameters(int /*input_channel_count*/) { return {}; }

  /// Floating-point operations per output pixel; zero for a memory-bound operation.
  static double count_pixel_flops(int /*input_channel_count*/) { return 0; }

  bool operator==(const OpBase&) const = default;
};

}  // namespace denoise::graph
