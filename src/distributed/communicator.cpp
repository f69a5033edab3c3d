#include "distributed/communicator.h"

#include "core/error.h"

namespace denoise::distributed {

void Communicator::all_reduce(std::span<float> values) {
  run_collective(Collective::kAllReduceFloat, std::as_writable_bytes(values));
}

void Communicator::all_reduce(std::span<double> values) {
  run_collective(Collective::kAllReduceDouble, std::as_writable_bytes(values));
}

double Communicator::broadcast(double value) {
  run_collective(Collective::kBroadcast, std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

std::string Communicator::broadcast(std::string text) {
  text.resize(static_cast<size_t>(broadcast(static_cast<double>(text.size()))));
  run_collective(Collective::kBroadcast, std::as_writable_bytes(std::span<char>(text)));
  return text;
}

void Communicator::check_equal_across_ranks(std::string_view name, const std::string& value) {
  const std::string root_value = broadcast(value);
  if (value == root_value) return;
  throw InputError(
      "{} is {}, but {} on rank 0; it must be equal on all ranks (set DENOISE_ALONE=1 to make each "
      "process an independent run)",
      name, value, root_value);
}

}  // namespace denoise::distributed
