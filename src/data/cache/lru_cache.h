#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "io/forwarding_reader.h"
#include "platform/mapped_buffer.h"

namespace denoise::data {

/// An in-memory cache of the most recently used slices, so that all patches of an expensive slice
/// require one read of the source. Thread-safe; concurrent misses of one slice read it once.
class LruCache final : public io::ForwardingReader {
 public:
  /// All slices of `source` have the same extent and one channel. `slot_count` is positive.
  LruCache(std::shared_ptr<const io::SliceReader> source, int64_t slot_count);

  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override;
  [[nodiscard]] Bytes get_workspace_bytes(int thread_count) const override {
    return get_source().get_workspace_bytes(thread_count) +
           compute_size_bytes(get_extent(), std::ssize(slots_));
  }

  /// Returns the memory of a cache with `slot_count` slices of `slice_extent`.
  static Bytes compute_size_bytes(Extent slice_extent, int64_t slot_count);

 private:
  static constexpr int64_t kNoSlice = -1;

  struct Slot {
    std::span<float> pixels;
    int64_t slice_index = kNoSlice;
    int64_t last_access = 0;  // the value of `access_count_`
    bool is_loading = false;
  };

  /// Returns the slot of a slice after this or another thread has loaded it. Releases `lock` while
  /// it waits or reads.
  Slot& fetch_slot(int64_t slice_index, std::unique_lock<std::mutex>& lock) const;

  platform::MappedBuffer storage_;
  mutable std::vector<Slot> slots_;
  mutable int64_t access_count_ = 0;
  mutable std::mutex mutex_;
  mutable std::condition_variable slot_loaded_;
};

}  // namespace denoise::data
