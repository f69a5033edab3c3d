#pragma once

// Random networks of every layer type, with random attributes.

#include <vector>

#include "support/random_graph.h"

namespace denoise::testing {

struct RandomLayerOptions {
  bool is_tileable = true;  // if false, layers that require full slices may occur
  int channel_count = 1;    // of the input and the output
  bool is_smooth = false;   // if true, rounding cannot change an activation mask or a maximum
};

/// Generates size-preserving networks for images of at least kMinSide pixels per side.
class RandomLayerGenerator {
 public:
  static constexpr int kMinSide = 16;

  RandomLayerGenerator(uint64_t seed, RandomLayerOptions options)
      : random_{seed}, options_(options), builder_(options.channel_count) {}

  graph::Graph generate_graph() && {
    int node = sample_bool() ? 0 : add_activation(add_random_conv(0, 1));
    for (int block_count = random_.sample_int(2, 3); block_count > 0; --block_count) {
      node = add_normalization(add_activation(add_block(node)));
    }
    node =
        builder_.add_conv(builder_.add_node(ops::Concat{}, {node, 0}), options_.channel_count, 3);
    if (sample_bool()) node = builder_.add_node(ops::Subtract{}, {0, node});
    if (sample_bool()) add_activation(node);
    builder_.graph.validate();
    return builder_.graph;
  }

 private:
  bool sample_bool() { return random_.sample_int(0, 1) == 0; }

  template <typename Value>
  Value sample_value(const std::vector<Value>& values) {
    return values[random_.sample_int(0, static_cast<int>(values.size()) - 1)];
  }

  [[nodiscard]] int get_channel_count(int node) const {
    return builder_.graph.get_channel_count(node);
  }

  int sample_group_count(int node) {
    return get_channel_count(node) % 2 == 0 && sample_bool() ? 2 : 1;
  }

  ops::PaddingMode sample_padding_mode() {
    return static_cast<ops::PaddingMode>(random_.sample_int(0, options_.is_tileable ? 2 : 3));
  }

  ops::Conv sample_filter(int node, int stride) {
    ops::Conv conv(sample_value<int>({2, 4, 6, 18, 34}), 1, stride);
    conv.kernel_size = random_.sample_int(1, 4);
    conv.dilation = sample_value<int>({1, 1, 2});
    conv.has_bias = sample_bool();
    conv.group_count = sample_bool() ? sample_group_count(node) : 1;
    return conv;
  }

  int add_random_conv(int node, int stride) {
    ops::Conv conv = sample_filter(node, stride);
    conv.padding = conv.get_span() / 2;
    conv.padding_mode = sample_padding_mode();
    node = builder_.add_node(conv, {node});
    return stride == 1 ? crop_to_image(node) : node;
  }

  int crop_to_image(int node) { return builder_.add_node(ops::Crop{}, {node, 0}); }

  int add_activation(int node) {
    ops::Gelu tanh_gelu;
    tanh_gelu.approximation = ops::Gelu::Approximation::kTanh;
    const ops::Prelu prelu{{}, sample_bool() ? 1 : get_channel_count(node)};
    const ops::LeakyRelu leaky_relu{{}, 0.5F};
    std::vector<graph::Op> candidates{ops::Gelu{},    tanh_gelu,   ops::Silu{},
                                      ops::Sigmoid{}, ops::Tanh{}, ops::Scale{{}, -0.7, 0.2}};
    if (!options_.is_smooth) candidates.insert(candidates.end(), {prelu, prelu, leaky_relu});
    return builder_.add_node(sample_value(candidates), {node});
  }

  int add_normalization(int node) {
    const bool is_affine = sample_bool();
    const ops::GroupNorm group_norm{{}, sample_group_count(node), 1e-3, is_affine};
    std::vector<graph::Op> candidates{ops::BatchNorm{{}, 1e-2, 0.7, is_affine},
                                      ops::LeakyRelu{{}, 1}};
    if (!options_.is_tileable) {
      candidates.insert(candidates.end(), {group_norm, ops::InstanceNorm{{}, 1e-3, is_affine}});
    }
    return builder_.add_node(sample_value(candidates), {node});
  }

  int add_downsampling(int node, int stride) {
    graph::Pooling pooling{{}, random_.sample_int(1, 4), stride};
    pooling.padding = random_.sample_int(0, pooling.kernel_size / 2);
    pooling.ceil_mode = sample_bool();
    switch (random_.sample_int(options_.is_smooth ? 2 : 0, 3)) {
      case 0:
        pooling.dilation = random_.sample_int(1, 2);
        return builder_.add_node(ops::MaxPool{pooling}, {node});
      case 2:
        return builder_.add_node(ops::AvgPool{pooling, sample_bool()}, {node});
      case 1:
        return builder_.add_node(ops::MaxPool{{{}, stride, stride}}, {node});
      default:
        return add_random_conv(node, stride);
    }
  }

  int add_upsampling(int node, int factor) {
    switch (random_.sample_int(0, 3)) {
      case 0: {
        ops::Upsample upsample{
            {}, factor, static_cast<ops::Upsample::Mode>(random_.sample_int(0, 2)), sample_bool()};
        if (options_.is_tileable && !upsample.supports_tiles()) upsample.aligns_corners = false;
        return builder_.add_node(upsample, {node});
      }
      case 1:
        node = builder_.add_conv(node, 2 * factor * factor, 3);
        return builder_.add_node(ops::PixelShuffle{{}, factor}, {node});
      default: {
        ops::ConvTranspose conv_transpose{{}, sample_filter(node, factor)};
        conv_transpose.filter.padding = random_.sample_int(0, 2);
        conv_transpose.output_padding =
            random_.sample_int(0, std::max(factor, conv_transpose.filter.dilation) - 1);
        return builder_.add_node(conv_transpose, {node});
      }
    }
  }

  /// Shifts the image, so that each axis is padded on one side and cropped on the other.
  int add_shift(int node) {
    ops::Pad pad;
    pad.mode = sample_padding_mode();
    pad.value = pad.mode == ops::PaddingMode::kConstant ? 0.3 : 0;
    const int x_shift = random_.sample_int(-5, 5);
    const int y_shift = random_.sample_int(-5, 5);
    pad.margins = {x_shift, -x_shift, y_shift, 1 - y_shift};
    if (pad.mode == ops::PaddingMode::kCircular) pad.margins = {1, 3, 2, 0};
    return crop_to_image(builder_.add_node(pad, {node}));
  }

  /// Preserves the height and width.
  int add_block(int node) {
    switch (random_.sample_int(0, 7)) {
      case 0: {  // an attention gate
        const int gate = builder_.add_node(ops::Sigmoid{}, {builder_.add_conv(node, 1, 1)});
        return builder_.add_node(
            ops::Multiply{}, sample_value<std::vector<int>>({{node, gate}, {gate, node, node}}));
      }
      case 1: {
        const int features = builder_.add_node(ops::Concat{}, {add_random_conv(node, 1), node});
        const int selection =
            builder_.add_node(ops::Narrow{{}, 1, get_channel_count(node)}, {features});
        return builder_.add_node(sample_value<graph::Op>({ops::Subtract{}, ops::Add{}}),
                                 {selection, node, selection, selection});
      }
      case 2: {
        const int factor = random_.sample_int(2, 3);
        node = builder_.add_node(ops::Upsample{{}, factor}, {node});
        return builder_.add_conv(builder_.add_node(ops::PixelUnshuffle{{}, factor}, {node}), 4, 1);
      }
      case 3:
        return add_random_conv(add_shift(node), 1);
      default: {
        const int factor = random_.sample_int(1, 3);
        node = add_normalization(add_downsampling(node, factor));
        node = add_normalization(add_upsampling(node, factor));
        const ops::Pad pad{
            {}, {5, 7, 6, 6}, ops::PaddingMode::kReplicate};  // covers the lost pixels
        return crop_to_image(builder_.add_node(pad, {node}));
      }
    }
  }

  Random random_;
  RandomLayerOptions options_;
  GraphBuilder builder_;
};

inline graph::Graph generate_random_layers(uint64_t seed, RandomLayerOptions options = {}) {
  return RandomLayerGenerator(seed, options).generate_graph();
}

}  // namespace denoise::testing
