#include "data/sources/in_memory_reader.h"

#include <utility>

#include "core/error.h"

namespace denoise::data {

InMemoryReader::InMemoryReader(std::vector<float> pixels, Extent extent, int channel_count)
    : pixels_(std::move(pixels)), extent_(extent), channel_count_(channel_count) {
  if (extent.height <= 0 || extent.width <= 0 || channel_count <= 0 || pixels_.empty() ||
      std::ssize(pixels_) % (channel_count * extent.get_pixel_count()) != 0) {
    throw InputError(
        "InMemoryReader: `pixels` has {} elements, expected a positive multiple of "
        "`channel_count` x `extent`, {} x {} x {}",
        pixels_.size(), channel_count, extent.height, extent.width);
  }
}

int64_t InMemoryReader::get_slice_count() const {
  return std::ssize(pixels_) / (channel_count_ * extent_.get_pixel_count());
}

void InMemoryReader::read_region(int64_t index, const Rect& region, std::span<float> pixels) const {
  const int64_t element_count = channel_count_ * extent_.get_pixel_count();
  io::copy_region(std::span(pixels_).subspan(index * element_count, element_count), extent_, region,
                  pixels);
}

std::string InMemoryReader::describe_slice(int64_t index) const {
  return fmt::format("in-memory slice {}", index);
}

}  // namespace denoise::data
