#include "engine/arena_pool.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "core/error.h"

namespace denoise::engine {

ArenaPool::Lease ArenaPool::acquire_arena(Bytes spare_bytes) {
  const auto is_free = [](const Arena& arena) { return arena.lease.expired(); };
  if (arena_bytes_ <= spare_bytes && std::ranges::none_of(arenas_, is_free)) {
    try {
      arenas_.push_back({backend_.allocate(arena_bytes_), {}});
    } catch (const MemoryError& error) {
      spdlog::debug("reusing a leased arena: {}", error.what());
    }
  }
  auto arena = std::ranges::find_if(arenas_, is_free);
  if (arena == arenas_.end()) arena = arenas_.begin();
  Lease lease = std::make_shared<std::byte*>(arena->buffer.get());
  arena->lease = lease;
  std::rotate(arena, arena + 1, arenas_.end());
  return lease;
}

std::optional<std::byte*> ArenaPool::release_arena(const std::shared_ptr<const void>& lease) {
  for (Arena& arena : arenas_) {
    if (lease == nullptr || arena.lease.lock() != lease) continue;
    arena.lease.reset();
    return arena.buffer.get();
  }
  return std::nullopt;
}

void ArenaPool::revoke_leases() {
  for (Arena& arena : arenas_) arena.lease.reset();
}

}  // namespace denoise::engine
