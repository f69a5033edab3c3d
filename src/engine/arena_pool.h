#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/backend.h"

namespace denoise::engine {

/// The arenas in which forward passes keep their activations. The first is part of the plan's
/// buffer, and its address is given as null. Not thread-safe.
class ArenaPool {
 public:
  /// Points to the arena's address. It reserves the arena until it is destroyed or revoked.
  using Lease = std::shared_ptr<std::byte* const>;

  /// `backend` must outlive the pool.
  ArenaPool(kernels::Backend& backend, Bytes arena_bytes)
      : backend_(backend), arena_bytes_(arena_bytes) {}

  /// Leases a free arena, else a new one if it fits in `spare_bytes`. Otherwise revokes the oldest
  /// lease, because backward passes usually run in the reverse order of the forward passes.
  Lease acquire_arena(Bytes spare_bytes);

  /// Ends `lease`. Returns its arena's address, or nullopt if it has already ended.
  std::optional<std::byte*> release_arena(const std::shared_ptr<const void>& lease);

  void revoke_leases();

  /// The size of all arenas except the first.
  [[nodiscard]] Bytes get_added_bytes() const { return (std::ssize(arenas_) - 1) * arena_bytes_; }

 private:
  struct Arena {
    std::shared_ptr<std::byte> buffer;
    std::weak_ptr<const void> lease;
  };

  kernels::Backend& backend_;
  Bytes arena_bytes_;
  std::vector<Arena> arenas_ = std::vector<Arena>(1);  // by the time of their last lease
};

}  // namespace denoise::engine
