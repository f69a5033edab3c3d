#pragma once

// Generates KernelTestHarness instances with random shapes for each kind of CPU kernel.

#include <spdlog/fmt/fmt.h>

#include <array>

#include "kernels/kernel_test_harness.h"

namespace denoise::kernels::testing {

inline KernelSpec create_spec(const graph::Op& op, const std::vector<int>& input_channel_counts,
                              int output_channel_count) {
  KernelSpec spec{op, {}, {output_channel_count}};
  for (const int channel_count : input_channel_counts) spec.inputs.push_back({channel_count});
  return spec;
}

inline KernelTestHarness create_conv_harness(const std::vector<int>& input_channel_counts,
                                             const graph::ops::Conv& conv, int slice_count,
                                             Extent input_extent, Random& random) {
  return {create_spec(conv, input_channel_counts, conv.channel_count), slice_count, input_extent,
          conv.infer_extent({&input_extent, 1}), random};
}

inline int sample_channel_count(Random& random) {
  constexpr std::array kChannelCounts{1, 2, 3, 4, 7, 8, 16, 17, 32, 36};
  return kChannelCounts[random.sample_int(0, kChannelCounts.size() - 1)];
}

inline KernelTestHarness sample_conv_harness(const std::vector<int>& input_channel_counts,
                                             int output_channel_count, int kernel_size, int stride,
                                             Random& random) {
  graph::ops::Conv conv(output_channel_count, kernel_size, stride);
  conv.dilation = random.sample_int(1, 4);
  conv.has_bias = random.sample_int(0, 3) > 0;
  conv.padding = random.sample_int(0, conv.get_span() + 1);
  const int min_length = std::max(1, conv.get_span() - 2 * conv.padding);
  const Extent input_extent{min_length + random.sample_int(1, 14),
                            min_length + random.sample_int(1, 22)};
  return create_conv_harness(input_channel_counts, conv, random.sample_int(1, 2), input_extent,
                             random);
}

enum class KernelCategory : uint8_t {
  kConv5x5,
  kConv3x3,
  kGeneralConv,
  kSingleInputChannel,
  kSingleOutputChannel,
  kConcat,
  kAdd,
  kUpsample,
};
inline constexpr int kKernelCategoryCount = 8;

inline KernelTestHarness sample_harness(KernelCategory category, Random& random) {
  std::vector<int> input_channel_counts(random.sample_int(1, 3));
  int total_channel_count = 0;
  for (int& channel_count : input_channel_counts) {
    channel_count = sample_channel_count(random);
    total_channel_count += channel_count;
  }
  const int output_channel_count = sample_channel_count(random);
  const int kernel_size = random.sample_int(1, 7);
  const int stride = random.sample_int(1, 3);
  const int scale_factor = random.sample_int(1, 4);
  const Extent extent{random.sample_int(1, 12), random.sample_int(1, 70)};
  switch (category) {
    case KernelCategory::kConv5x5:
      return sample_conv_harness(input_channel_counts, output_channel_count, 5, 1, random);
    case KernelCategory::kConv3x3:
      return sample_conv_harness(input_channel_counts, output_channel_count, 3, 1, random);
    case KernelCategory::kGeneralConv:
      return sample_conv_harness(input_channel_counts, output_channel_count, kernel_size, stride,
                                 random);
    case KernelCategory::kSingleInputChannel:
      return sample_conv_harness({1}, output_channel_count, kernel_size, stride, random);
    case KernelCategory::kSingleOutputChannel:
      return sample_conv_harness(input_channel_counts, 1, kernel_size, 1, random);
    case KernelCategory::kConcat:
      return {create_spec(graph::ops::Concat{}, input_channel_counts, total_channel_count), 2,
              extent, extent, random};
    case KernelCategory::kAdd:
      input_channel_counts.assign(input_channel_counts.size() + 1, output_channel_count);
      return {create_spec(graph::ops::Add{}, input_channel_counts, output_channel_count), 2, extent,
              extent, random};
    case KernelCategory::kUpsample:
      break;
  }
  const Extent output_extent{extent.height * scale_factor, extent.width * scale_factor};
  return {create_spec(graph::ops::Upsample{}, input_channel_counts, total_channel_count), 2, extent,
          output_extent, random};
}

/// Calls `run_check(harness, thread_count)` for `cases_per_category` random cases of each category.
template <typename Check>
void for_each_random_kernel(uint64_t seed, int cases_per_category, const Check& run_check) {
  for (int case_index = 0; case_index < cases_per_category * kKernelCategoryCount; ++case_index) {
    Random random{seed, static_cast<uint64_t>(case_index)};
    const int category_index = case_index % kKernelCategoryCount;
    const KernelTestHarness harness =
        sample_harness(static_cast<KernelCategory>(category_index), random);
    SCOPED_TRACE(fmt::format("case_index={}, category_index={}", case_index, category_index));
    run_check(harness, std::array{1, 2, 3, 7}[random.sample_int(0, 3)]);
  }
}

}  // namespace denoise::kernels::testing
