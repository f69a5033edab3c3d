#pragma once

#include <cstdint>
#include <optional>

#include "core/bytes.h"
#include "diagnosis/autograd_trace.h"
#include "diagnosis/oom_message.h"

namespace denoise::diagnosis {

enum class OomCause : uint8_t {
  kLiveTensors,
  kOversubscription,  // the reserved memory exceeds the capacity; the excess is in host memory
  kGraphPools,
  kFragmentation,
  kOtherProcess,
  kOtherLibrary,    // in the same process, but outside PyTorch's allocator
  kMemoryFraction,  // the per-process limit, despite sufficient free memory
  kExternalLimit,   // a driver, host or process limit, despite sufficient free memory
};

/// The probable cause of a GPU allocation failure, and the usage outside PyTorch's allocator.
struct OomDiagnosis {
  OomCause cause = OomCause::kLiveTensors;
  Bytes context_bytes = 0;        // used by the process outside the allocator; may be an estimate
  Bytes other_process_bytes = 0;  // used by other processes
  Bytes available_bytes = 0;      // the upper bound for the tensors of the process
};

OomDiagnosis diagnose_oom(Bytes requested_bytes, const GpuStatistics& gpu);

/// Finds the allocation that a message reports. Candidates have the size `requested_bytes` after
/// PyTorch's rounding, and a live total of at most `allocated_bytes`; the one whose total is
/// closest is returned.
std::optional<TracedAllocation> find_failed_allocation(const AutogradTrace& trace,
                                                       Bytes requested_bytes,
                                                       Bytes allocated_bytes);

}  // namespace denoise::diagnosis
