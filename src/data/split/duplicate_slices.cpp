#include "data/split/duplicate_slices.h"

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "data/parallel_read.h"
#include "data/split/slice_fingerprints.h"

namespace denoise::data {
namespace {

constexpr int kProbeCropSize = 4;  // fits in one HDF5 chunk of LoDoPaB-CT
constexpr uint64_t kNoHash = 0;

bool is_blank(std::span<const float> pixels) {
  const auto second_value =
      std::ranges::find_if(pixels, [&](float pixel) { return pixel != pixels[0]; });
  return std::all_of(second_value, pixels.end(),
                     [&](float pixel) { return pixel == pixels[0] || pixel == *second_value; });
}

/// Calls `compute_hash` on the central `crop_size` x `crop_size` pixels of each selected slice.
std::vector<uint64_t> hash_slices(const io::SliceReader& slices, int crop_size,
                                  const std::function<bool(int64_t)>& is_selected,
                                  uint64_t (*compute_hash)(std::span<const float>)) {
  std::vector<uint64_t> hashes(slices.get_slice_count(), kNoHash);
  read_in_parallel(
      slices.get_slice_count(), slices.get_channel_count() * slices.get_extent().get_pixel_count(),
      [&](int64_t index, platform::MappedBuffer& buffer) {
        if (!is_selected(index)) return;
        const Rect region = io::compute_center_crop(slices.get_slice_extent(index), crop_size);
        const std::span<float> pixels =
            buffer.reserve_floats(slices.get_channel_count() * region.extent.get_pixel_count());
        slices.read_region(index, region, pixels);
        hashes[index] = compute_hash(pixels);
      });
  return hashes;
}

/// Returns the probe hash of each slice: the hash of a center crop, which is a fast prefilter.
std::vector<uint64_t> compute_probe_hashes(const io::SliceReader& slices) {
  return hash_slices(
      slices, kProbeCropSize, [](int64_t) { return true; }, compute_slice_fingerprint);
}

/// Returns the hash of each full slice, or kNoHash if the slice is blank or if its probe hash is
/// not in `candidate_probe_hashes`.
std::vector<uint64_t> hash_candidate_slices(
    const io::SliceReader& slices, const std::vector<uint64_t>& probe_hashes,
    const std::unordered_set<uint64_t>& candidate_probe_hashes) {
  return hash_slices(
      slices, kMaxImageSide,
      [&](int64_t index) { return candidate_probe_hashes.contains(probe_hashes[index]); },
      [](std::span<const float> pixels) {
        return is_blank(pixels) ? kNoHash : compute_slice_fingerprint(pixels);
      });
}

std::unordered_map<uint64_t, int32_t> index_first_occurrences(const std::vector<uint64_t>& hashes) {
  std::unordered_map<uint64_t, int32_t> indices;
  for (int32_t index = 0; index < std::ssize(hashes); ++index) {
    if (hashes[index] != kNoHash) indices.try_emplace(hashes[index], index);
  }
  return indices;
}

}  // namespace

std::vector<int32_t> find_first_occurrences(const io::SliceReader& slices) {
  const std::vector<uint64_t> probe_hashes = compute_probe_hashes(slices);
  std::unordered_set<uint64_t> seen_probe_hashes;
  std::unordered_set<uint64_t> repeated_probe_hashes;
  for (const uint64_t probe_hash : probe_hashes) {
    if (!seen_probe_hashes.insert(probe_hash).second) repeated_probe_hashes.insert(probe_hash);
  }
  const std::vector<uint64_t> hashes =
      hash_candidate_slices(slices, probe_hashes, repeated_probe_hashes);
  const auto indices = index_first_occurrences(hashes);
  std::vector<int32_t> first_occurrences(hashes.size());
  for (int32_t index = 0; index < std::ssize(hashes); ++index) {
    first_occurrences[index] = hashes[index] == kNoHash ? index : indices.at(hashes[index]);
  }
  return first_occurrences;
}

std::optional<Overlap> find_overlap(const io::SliceReader& training_slices,
                                    const io::SliceReader& validation_slices) {
  const std::vector<uint64_t> training_probe_hashes = compute_probe_hashes(training_slices);
  const std::vector<uint64_t> validation_probe_hashes = compute_probe_hashes(validation_slices);
  const std::vector<uint64_t> validation_hashes =
      hash_candidate_slices(validation_slices, validation_probe_hashes,
                            {training_probe_hashes.begin(), training_probe_hashes.end()});
  std::unordered_set<uint64_t> candidate_probe_hashes;
  for (int64_t index = 0; index < validation_slices.get_slice_count(); ++index) {
    if (validation_hashes[index] != kNoHash)
      candidate_probe_hashes.insert(validation_probe_hashes[index]);
  }
  const auto training_indices = index_first_occurrences(
      hash_candidate_slices(training_slices, training_probe_hashes, candidate_probe_hashes));

  std::optional<Overlap> overlap;
  for (int64_t index = 0; index < validation_slices.get_slice_count(); ++index) {
    const auto match = training_indices.find(validation_hashes[index]);
    if (match == training_indices.end()) continue;
    if (!overlap) overlap = Overlap{index, match->second, 0};
    ++overlap->slice_count;
  }
  return overlap;
}

}  // namespace denoise::data
