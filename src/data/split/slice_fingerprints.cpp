#include "data/split/slice_fingerprints.h"

#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "core/hasher.h"
#include "data/parallel_read.h"

namespace denoise::data {

uint64_t compute_slice_fingerprint(std::span<const float> pixels) {
  return Hasher().update(std::as_bytes(pixels)).get_digest();
}

FingerprintSet::FingerprintSet(std::string_view text) {
  constexpr size_t kDigitCount = 16;
  for (; text.size() >= kDigitCount; text.remove_prefix(kDigitCount)) {
    std::from_chars(text.begin(), text.begin() + kDigitCount, sorted_fingerprints_.emplace_back(),
                    16);
  }
}

void FingerprintSet::add_targets(const Dataset& dataset) {
  const io::SliceReader& targets = *dataset.targets;
  const int64_t previous_count = std::ssize(sorted_fingerprints_);
  sorted_fingerprints_.resize(previous_count + dataset.size());
  const auto hash_target = [&](int64_t slice_index, platform::MappedBuffer& buffer) {
    const int64_t reader_index = dataset.get_reader_index(slice_index);
    const std::span<float> pixels = buffer.reserve_floats(
        targets.get_channel_count() * targets.get_slice_extent(reader_index).get_pixel_count());
    targets.read_slice(reader_index, pixels);
    sorted_fingerprints_[previous_count + slice_index] = compute_slice_fingerprint(pixels);
  };
  read_in_parallel(dataset.size(),
                   targets.get_channel_count() * targets.get_extent().get_pixel_count(),
                   hash_target);
  std::ranges::sort(sorted_fingerprints_);
  sorted_fingerprints_.erase(std::ranges::unique(sorted_fingerprints_).begin(),
                             sorted_fingerprints_.end());
}

bool FingerprintSet::contains(uint64_t fingerprint) const {
  return std::ranges::binary_search(sorted_fingerprints_, fingerprint);
}

std::string FingerprintSet::to_string() const {
  return fmt::format("{:016x}", fmt::join(sorted_fingerprints_, ""));
}

}  // namespace denoise::data
