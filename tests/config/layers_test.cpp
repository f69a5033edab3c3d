#include "config/layers.h"

#include <gmock/gmock.h>

#include "core/error.h"

namespace denoise::config {
namespace {

/// Node 2 is `layer`, and its input has 8 channels.
graph::Graph parse_second_layer(const std::string& layer) {
  return parse_layers(
      "[{type: conv, channels: 8, kernel: 1}, " + layer + ", {type: conv, channels: 1, kernel: 1}]",
      "test");
}

TEST(ParseLayers, AppliesDefaultsAndAliases) {
  for (const auto& [layer, expected] : std::vector<std::pair<std::string, std::string>>{
           {"{type: max_pool, kernel: 3}", "{type: max_pool, kernel: 3, stride: 3, padding: 0}"},
           {"{type: conv_transpose, channels: 1, kernel: 3}",
            "{type: conv_transpose, channels: 1, kernel: 3, stride: 1, padding: 0}"},
           {"{type: pad, pad: 2}", "{type: pad, padding: [2, 2, 2, 2], mode: constant}"},
           {"{type: pixel_unshuffle, downscale_factor: 3}", "{type: pixel_unshuffle, factor: 3}"},
           {"{type: group_norm, groups: 4}", "{type: group_norm, num_groups: 4, affine: true}"},
           {"{type: instance_norm}", "{type: instance_norm, eps: 1e-5, affine: false}"}}) {
    EXPECT_EQ(parse_second_layer(layer), parse_second_layer(expected)) << layer;
  }
}

TEST(ParseLayers, RejectsInvalidAttributesAndSizes) {
  for (const auto& test_case : std::vector<std::pair<std::string, std::string>>{
           {"{type: conv, channels: 6, kernel: 1, groups: 4}", "divisor of the channel count, 6"},
           {"{type: conv, channels: 6, kernel: 1, groups: 3}", "divisor of the channel count, 8"},
           {"{type: conv, channels: 1, kernel: 1, padding_mode: wrap}", "expected zeros, reflect"},
           {"{type: conv, channels: 1, kernel: 19, padding_mode: reflect}", "at least 10 for"},
           {"{type: conv_transpose, channels: 1, kernel: 2, stride: 2, output_padding: 2}",
            "`output_padding` is 2, expected less than `stride`, 2"},
           {"{type: max_pool, kernel: 3, padding: 2}", "at most half of `kernel`, 3"},
           {"{type: avg_pool, kernel: 10}", "has an empty output"},
           {"{type: pixel_shuffle, factor: 3}", "is 9, expected a divisor"},
           {"{type: pixel_shuffle, factor: 2, upscale_factor: 2}", "both `factor` and its alias"},
           {"{type: pixel_unshuffle}", "9 x 9 pixels, expected multiples of `factor`, 2"},
           {"{type: group_norm, num_groups: 3}", "`num_groups` is 3"},
           {"{type: prelu, num_parameters: 4}", "expected 1 or the channel count, 8"},
           {"{type: narrow, start: 6, length: 3}", "is 9, expected at most the channel count, 8"},
           {"{type: pad, padding: [1, 2]}", "[LEFT, RIGHT, TOP, BOTTOM]"},
           {"{type: pad, padding: -1, mode: circular}", "expected at least 0"},
           {"{type: pad, padding: 1, mode: reflect, value: 2}", "`value` is 2, expected 0"},
           {"{type: pad, padding: [-9, 9, 0, 0]}", "has an empty output"},
           {"{type: narrow, length: 2}, {type: multiply, from: [conv_1, narrow_2]}",
            "inputs have 8 and 2 channels"}}) {
    EXPECT_THAT([&] { return parse_second_layer(test_case.first).infer_extents({9, 9}); },
                ::testing::ThrowsMessage<InputError>(::testing::HasSubstr(test_case.second)));
  }
}

}  // namespace
}  // namespace denoise::config
