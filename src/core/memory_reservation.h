#pragma once

#include <string>
#include <vector>

#include "core/bytes.h"

namespace denoise {

/// Memory that a component allocates after planning, and that the memory plan must account for.
struct MemoryReservation {
  std::string name;  // row label in the plan, such as "loader queue"
  Bytes size_bytes = 0;
  bool is_on_device = false;  // true: on the model's device; false: always in host memory
};

inline Bytes compute_total_bytes(const std::vector<MemoryReservation>& reservations) {
  Bytes total_bytes = 0;
  for (const MemoryReservation& reservation : reservations) total_bytes += reservation.size_bytes;
  return total_bytes;
}

}  // namespace denoise
