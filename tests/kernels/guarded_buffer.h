#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/kernel.h"

namespace denoise::kernels::testing {

/// The state and workspace of a kernel, filled with NaN. Each is followed by a guard region that
/// detects out-of-bounds writes.
class GuardedBuffer {
 public:
  explicit GuardedBuffer(Footprint footprint)
      : footprint_(footprint),
        storage_(footprint.state_bytes + footprint.workspace_bytes + 2 * kGuardBytes + kAlignment,
                 kNanByte),
        state_(storage_.data() +
               (kAlignment - reinterpret_cast<uintptr_t>(storage_.data()) % kAlignment)) {}

  /// Refills the workspace with NaN, because other kernels may overwrite it between calls.
  KernelMemory prepare_memory() {
    const std::span workspace(state_ + footprint_.state_bytes + kGuardBytes,
                              footprint_.workspace_bytes);
    std::memset(workspace.data(), static_cast<int>(kNanByte), workspace.size());
    return {state_, workspace};
  }

  [[nodiscard]] bool are_guards_intact() const {
    const std::byte* state_guard = state_ + footprint_.state_bytes;
    const std::byte* workspace_guard = state_guard + kGuardBytes + footprint_.workspace_bytes;
    return std::count(state_guard, state_guard + kGuardBytes, kNanByte) == kGuardBytes &&
           std::count(workspace_guard, workspace_guard + kGuardBytes, kNanByte) == kGuardBytes;
  }

 private:
  static constexpr std::byte kNanByte{0xff};
  static constexpr Bytes kGuardBytes = 4096;

  Footprint footprint_;
  std::vector<std::byte> storage_;
  std::byte* state_;
};

}  // namespace denoise::kernels::testing
