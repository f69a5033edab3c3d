#include "planner/workload.h"

#include <algorithm>
#include <iterator>

namespace denoise::planner {

Workload create_workload(
    int batch_size, Extent training_extent, Extent inference_extent,
    std::initializer_list<std::vector<MemoryReservation>> component_reservations) {
  Workload workload{batch_size, training_extent, inference_extent, {}};
  for (const std::vector<MemoryReservation>& reservations : component_reservations) {
    std::ranges::copy(reservations, std::back_inserter(workload.reservations));
  }
  return workload;
}

}  // namespace denoise::planner
