#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <vector>

#include "core/random.h"
#include "data/loader/batch_stream.h"
#include "data/sources/in_memory_reader.h"

namespace denoise::data {
namespace {

constexpr Extent kAdjacencyExtent{9, 9};

/// Every value is unique, and identifies its slice, channel and pixel.
std::shared_ptr<InMemoryReader> create_indexed_slices(int slice_count, int channel_count) {
  std::vector<float> pixels(slice_count * channel_count * kAdjacencyExtent.get_pixel_count());
  std::iota(pixels.begin(), pixels.end(), 0.0F);
  return std::make_shared<InMemoryReader>(std::move(pixels), kAdjacencyExtent, channel_count);
}

/// The reference for SliceAdjacency: walks while the series is equal and the slice is selected.
int walk_to_neighbor(const std::vector<int>& series_ids, const std::vector<int32_t>& subset,
                     int index, int offset) {
  const int step = offset < 0 ? -1 : 1;
  for (; offset != 0 && std::ranges::count(subset, index + step) > 0 &&
         series_ids[index + step] == series_ids[index];
       offset -= step) {
    index += step;
  }
  return index;
}

TEST(AdjacentSlices, AugmentedPatchesStayWithinSeriesAndSubset) {
  constexpr int kSliceCount = 14;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed};
    const int channel_count = random.sample_int(1, 3);
    const int radius = random.sample_int(1, 3);
    std::vector<bool> follows_previous{false};
    std::vector<int> series_ids{0};
    std::vector<int32_t> subset{0};
    for (int index = 1; index < kSliceCount; ++index) {
      follows_previous.push_back(random.sample_int(0, 4) > 0);
      series_ids.push_back(series_ids.back() + (follows_previous.back() ? 0 : 1));
      if (random.sample_int(0, 4) > 0) subset.push_back(index);
    }
    const auto slices = create_indexed_slices(kSliceCount, channel_count);
    const auto dataset = std::make_shared<Dataset>(
        Dataset{slices,
                slices,
                subset,
                {},
                std::make_shared<SliceAdjacency>(
                    SliceAdjacency(radius, follows_previous).restrict_to_subset(subset))});
    const Sampler sampler({.slice_count = dataset->size(),
                           .max_extent = kAdjacencyExtent,
                           .batch_size = 3,
                           .patch_size = 5,
                           .shuffle = true,
                           .augment = true,
                           .seed = seed,
                           .channels = {dataset->get_input_channel_count(), channel_count}},
                          0);

    BatchStream stream = seed % 2 == 0 ? BatchStream(dataset, sampler, 0, 2)
                                       : BatchStream::open_on_demand(dataset, sampler, 0);
    const int64_t slice_stride = channel_count * kAdjacencyExtent.get_pixel_count();
    int64_t sample_count = 0;
    while (const auto batch = stream.read_next()) {
      const auto [inputs, targets] = batch->read_samples
                                         ? batch->read_samples(0, batch->local_sample_count)
                                         : std::pair(batch->inputs, batch->targets);
      for (int sample_index = 0; sample_index < batch->local_sample_count; ++sample_index) {
        const int index = subset[sampler.get_sample(sample_count++).slice_index];
        const at::Tensor target = targets[sample_index];
        ASSERT_EQ(target.min().item<int64_t>() / slice_stride, index);
        for (int offset = -radius; offset <= radius; ++offset) {
          const int distance = walk_to_neighbor(series_ids, subset, index, offset) - index;
          const at::Tensor neighbor =
              inputs[sample_index].narrow(0, (offset + radius) * channel_count, channel_count);
          EXPECT_TRUE(neighbor.equal(target.add(distance * slice_stride)))
              << index << " " << offset;
        }
      }
    }
    EXPECT_EQ(sample_count, dataset->size());
  }
}

}  // namespace
}  // namespace denoise::data
