#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/bytes.h"

namespace denoise::diagnosis {

/// The memory statistics of a GPU at the time that PyTorch's allocator failed.
struct GpuStatistics {
  Bytes capacity_bytes = 0;
  Bytes free_bytes = 0;
  Bytes allocated_bytes = 0;           // in live tensors
  Bytes cached_bytes = 0;              // reserved by PyTorch but unallocated
  Bytes graph_pool_bytes = 0;          // the part of `allocated_bytes` in CUDA graph pools
  std::optional<Bytes> allowed_bytes;  // the limit from set_per_process_memory_fraction
  std::optional<Bytes> process_bytes;  // the total of the process, if the message reports it

  [[nodiscard]] Bytes get_reserved_bytes() const { return allocated_bytes + cached_bytes; }
};

/// The statistics of Apple's unified memory at the time that PyTorch's MPS allocator failed.
struct MpsStatistics {
  Bytes allocated_bytes = 0;           // by PyTorch's allocator
  Bytes other_bytes = 0;               // by Metal for this process, outside the allocator
  std::optional<Bytes> allowed_bytes;  // the high watermark, unless it is disabled
};

/// The exhausted memory.
enum class MemoryKind : uint8_t {
  kCuda,
  kHip,  // AMD GPU
  kXpu,  // Intel GPU
  kMps,  // Apple GPU
  kHost,
  kSharedMemory,  // /dev/shm
};

/// A parsed out-of-memory message. Messages from CUDA, cuDNN and cuBLAS contain no sizes.
struct OomMessage {
  MemoryKind kind = MemoryKind::kCuda;
  std::optional<Bytes> requested_bytes;
  std::optional<GpuStatistics> gpu;  // implies `requested_bytes`
  std::optional<MpsStatistics> mps;  // for kMps; implies `requested_bytes`
};

/// Parses the last out-of-memory message in `text`, which may be an entire log, line-wrapped or
/// quoted. Throws InputError if there is none, or if its statistics are truncated.
OomMessage parse_oom_message(std::string_view text);

}  // namespace denoise::diagnosis
