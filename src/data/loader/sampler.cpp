#include "data/loader/sampler.h"

#include <algorithm>
#include <bit>

#include "core/bytes.h"
#include "core/random.h"

namespace denoise::data {
namespace {

// Salts of the independent random streams. A resumed run depends on these values.
constexpr uint64_t kOrderSalt = 1;
constexpr uint64_t kCropSalt = 2;
constexpr uint64_t kGroupSalt = 3;

/// A keyed permutation of [0, `size`): a Feistel network on the enclosing power of four, with cycle
/// walking.
uint64_t permute_index(uint64_t index, uint64_t size, uint64_t key) {
  constexpr uint64_t kRoundCount = 8;
  // Halves of one or two bits mix poorly.
  const unsigned half_bit_count =
      std::max(3U, (static_cast<unsigned>(std::bit_width(size)) + 1) / 2);
  const uint64_t mask = (uint64_t{1} << half_bit_count) - 1;
  while (true) {
    for (uint64_t round_index = 0; round_index < kRoundCount; ++round_index) {
      const uint64_t low_half = index & mask;
      index = (low_half << half_bit_count) |
              ((index >> half_bit_count) ^ (Random({key, round_index, low_half})() & mask));
    }
    if (index < size) return index;
  }
}

}  // namespace

int64_t Sampler::compute_slice_index(int64_t sample_index) const {
  const int64_t slice_count = options_.slice_count;
  if (!options_.shuffle) return sample_index % slice_count;
  const auto epoch = static_cast<uint64_t>(epoch_);
  const int64_t samples_per_slice = options_.get_sample_count() / slice_count;
  const int64_t group_count =
      options_.group_size > 0 ? ceil_div(slice_count, options_.group_size) : 1;
  const int64_t group_index =
      ((sample_index / samples_per_slice + 1) * group_count - 1) / slice_count;
  const int64_t group_begin = group_index * slice_count / group_count;
  const int64_t group_size = (group_index + 1) * slice_count / group_count - group_begin;

  // Each pass visits every slice of the group once, which separates the patches of one slice.
  const int64_t index_in_group = sample_index - group_begin * samples_per_slice;
  const auto pass_index = static_cast<uint64_t>(index_in_group / group_size);
  const uint64_t order_key = Random({options_.seed, kOrderSalt, epoch, pass_index})();
  const uint64_t shuffled_index =
      group_begin + permute_index(index_in_group % group_size, group_size, order_key);
  if (group_count == 1) return static_cast<int64_t>(shuffled_index);
  const uint64_t group_key = Random({options_.seed, kGroupSalt, epoch})();
  return static_cast<int64_t>(permute_index(shuffled_index, slice_count, group_key));
}

Sample Sampler::get_sample(int64_t sample_index) const {
  const auto epoch = static_cast<uint64_t>(epoch_);
  Sample sample;
  sample.slice_index = compute_slice_index(sample_index);
  Random random({options_.seed, kCropSalt, epoch, static_cast<uint64_t>(sample_index)});
  const Extent slice_extent = options_.get_slice_extent
                                  ? options_.get_slice_extent(sample.slice_index)
                                  : options_.max_extent;
  const Extent crop_extent = options_.patch_size > 0 ? options_.get_sample_extent() : slice_extent;
  sample.origin.y = random.sample_int(0, slice_extent.height - crop_extent.height);
  sample.origin.x = random.sample_int(0, slice_extent.width - crop_extent.width);
  if (options_.augment) {
    const auto sample_bit = [&random] { return random.sample_int(0, 1) == 1; };
    const bool is_square = crop_extent.height == crop_extent.width;
    sample.orientation = {sample_bit(), sample_bit(), sample_bit() && is_square};
  }
  return sample;
}

Extent Sampler::get_batch_extent(int64_t batch_index) const {
  if (options_.patch_size > 0 || !options_.get_slice_extent) return options_.get_sample_extent();
  return options_.get_slice_extent(compute_slice_index(get_local_range(batch_index).first_index));
}

SampleIndexRange Sampler::get_global_range(int64_t batch_index) const {
  const int64_t first_index = batch_index * options_.batch_size;
  const int64_t remaining_count = options_.get_sample_count() - first_index;
  return {first_index,
          static_cast<int>(std::clamp<int64_t>(remaining_count, 0, options_.batch_size))};
}

SampleIndexRange Sampler::get_local_range(int64_t batch_index) const {
  const auto [first_index, sample_count] = get_global_range(batch_index);
  const auto [rank, rank_count] = options_.shard;
  // Rounded up, so that rank 0, which writes the preview images, has the first sample of a batch.
  const int64_t begin = ceil_div(int64_t{sample_count} * rank, rank_count);
  const int64_t end = ceil_div(int64_t{sample_count} * (rank + 1), rank_count);
  return {first_index + begin, static_cast<int>(end - begin)};
}

}  // namespace denoise::data
