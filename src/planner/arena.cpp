#include "planner/arena.h"

#include <algorithm>
#include <iterator>

namespace denoise::planner {

Bytes Arena::allocate(Bytes size_bytes) {
  auto best_block = free_blocks_.end();
  for (auto block = free_blocks_.begin(); block != free_blocks_.end(); ++block) {
    if (block->size_bytes < size_bytes) continue;
    if (best_block == free_blocks_.end() || block->size_bytes < best_block->size_bytes) {
      best_block = block;
    }
  }
  if (best_block == free_blocks_.end()) {
    end_offset_ += size_bytes;
    peak_bytes_ = std::max(peak_bytes_, end_offset_);
    return end_offset_ - size_bytes;
  }
  const Bytes offset = best_block->offset;
  *best_block = {offset + size_bytes, best_block->size_bytes - size_bytes};
  if (best_block->size_bytes == 0) free_blocks_.erase(best_block);
  return offset;
}

void Arena::release(Bytes offset, Bytes size_bytes) {
  auto next_block = std::ranges::lower_bound(free_blocks_, offset, {}, &FreeBlock::offset);
  if (next_block != free_blocks_.end() && next_block->offset == offset + size_bytes) {
    size_bytes += next_block->size_bytes;
    next_block = free_blocks_.erase(next_block);
  }
  if (next_block != free_blocks_.begin()) {
    const auto previous_block = std::prev(next_block);
    if (previous_block->offset + previous_block->size_bytes == offset) {
      offset = previous_block->offset;
      size_bytes += previous_block->size_bytes;
      next_block = free_blocks_.erase(previous_block);
    }
  }
  if (offset + size_bytes == end_offset_) {
    end_offset_ = offset;
  } else {
    free_blocks_.insert(next_block, {offset, size_bytes});
  }
}

void Arena::reset() {
  free_blocks_.clear();
  end_offset_ = 0;
  peak_bytes_ = 0;
}

}  // namespace denoise::planner
