#include "data/cache/lru_cache.h"

#include <algorithm>
#include <exception>
#include <utility>

namespace denoise::data {

LruCache::LruCache(std::shared_ptr<const io::SliceReader> source, int64_t slot_count)
    : ForwardingReader(std::move(source)) {
  const int64_t pixel_count = get_source().get_extent().get_pixel_count();
  const std::span<float> storage = storage_.reserve_floats(slot_count * pixel_count);
  for (int64_t slot_index = 0; slot_index < slot_count; ++slot_index) {
    slots_.push_back({storage.subspan(slot_index * pixel_count, pixel_count)});
  }
}

void LruCache::read_region(int64_t index, const Rect& region, std::span<float> pixels) const {
  std::unique_lock lock(mutex_);
  Slot& slot = fetch_slot(index, lock);
  slot.last_access = ++access_count_;
  io::copy_region(slot.pixels, get_extent(), region, pixels);
}

LruCache::Slot& LruCache::fetch_slot(int64_t slice_index,
                                     std::unique_lock<std::mutex>& lock) const {
  auto slot = slots_.end();
  slot_loaded_.wait(lock, [&] {
    slot = std::ranges::find(slots_, slice_index, &Slot::slice_index);
    if (slot == slots_.end()) {
      slot = std::ranges::min_element(slots_, {}, [](const Slot& candidate) {
        return std::pair(candidate.is_loading, candidate.last_access);
      });
    }
    return !slot->is_loading;
  });
  if (slot->slice_index == slice_index) return *slot;

  slot->slice_index = slice_index;
  slot->is_loading = true;
  lock.unlock();
  std::exception_ptr read_error;
  try {
    get_source().read_slice(slice_index, slot->pixels);
  } catch (...) {
    read_error = std::current_exception();
  }
  lock.lock();
  slot->is_loading = false;
  slot_loaded_.notify_all();
  if (read_error) {
    slot->slice_index = kNoSlice;
    std::rethrow_exception(read_error);
  }
  return *slot;
}

Bytes LruCache::compute_size_bytes(Extent slice_extent, int64_t slot_count) {
  return platform::MappedBuffer::compute_mapped_bytes(slot_count * slice_extent.get_pixel_count());
}

}  // namespace denoise::data
