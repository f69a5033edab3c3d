#include "engine/device.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/zeros.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <sstream>
#include <string_view>

#include "core/error.h"
#include "core/format.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/cuda/device.h"
#include "platform/gpu_driver.h"
#include "platform/host_resources.h"
#include "platform/parallel.h"

namespace denoise::engine {
namespace {

void run_on_libtorch_pool(int worker_count, const std::function<void(int)>& task) {
  at::parallel_for(0, worker_count, 1, [&task](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) task(static_cast<int>(index));
  });
}

/// The first entry of OMP_NUM_THREADS, which has one entry per nesting level. As in OpenMP, an
/// invalid value is ignored.
std::optional<int> read_omp_thread_count() {
  constexpr int kMaxThreadCount = 4096;                // the limit of the `threads` key
  const char* value = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe): read-only
  int thread_count = 0;
  if (value != nullptr) std::istringstream(value) >> thread_count;
  return thread_count >= 1 && thread_count <= kMaxThreadCount ? std::optional(thread_count)
                                                              : std::nullopt;
}

c10::Device initialize_gpu(const EngineOptions& options, int gpu_index) {
  if (const auto device_error = kernels::cuda::get_device_error(gpu_index)) {
    throw InputError("{}: {}, or use `--set device=cpu`",
                     options.device == "auto" ? "a GPU is present but unusable"
                                              : "`device: " + options.device + "` is unusable",
                     *device_error);
  }
  const c10::Device device(at::kCUDA, static_cast<c10::DeviceIndex>(gpu_index));
  const kernels::cuda::DeviceInfo device_info = kernels::cuda::query_device(gpu_index);
  if (options.precision == Precision::kBf16 && !device_info.has_bf16) {
    throw InputError("{} does not support `precision: bf16`; use `auto`, which selects fp16",
                     device_info.name);
  }
  try {
    at::zeros({1}, device).add_(1).cpu();
  } catch (const c10::Error& error) {
    throw InputError("this LibTorch does not support {}: {}; rerun `scripts/setup` on this machine",
                     device_info.name, error.what_without_backtrace());
  }
  at::globalContext().setAllowTF32CuDNN(false);  // TF32 would reduce the precision of `fp32`
  at::globalContext().setDeterministicCuDNN(options.is_deterministic);
  return device;
}

}  // namespace

void initialize_threads(const EngineOptions& options, distributed::Communicator& communicator) {
  // A collective, so it runs even if this rank has an explicit thread count.
  const int core_count =
      platform::count_usable_cores(communicator.all_gather_on_node(platform::query_cpu_affinity()));
  const int thread_count = options.thread_count > 0 ? options.thread_count
                                                    : read_omp_thread_count().value_or(core_count);
  if (options.thread_count == 0 && thread_count != core_count) {
    spdlog::info("OMP_NUM_THREADS sets the thread count to {}; usable cores: {}", thread_count,
                 core_count);
  }
  at::set_num_threads(thread_count);
  // Consumes the once_flag, so that a later call cannot override set_parallel_executor() below.
  initialize_default_threads();
  platform::set_parallel_executor(run_on_libtorch_pool, thread_count);
}

void initialize_default_threads() {
  static std::once_flag once;
  std::call_once(once, update_thread_count);
}

void update_thread_count() {
  platform::set_parallel_executor(run_on_libtorch_pool, at::get_num_threads());
}

std::optional<int> select_gpu_index(const std::string& device,
                                    const distributed::Communicator& communicator) {
  constexpr std::string_view kIndexPrefix = "cuda:";
  if (device.starts_with(kIndexPrefix)) return std::stoi(device.substr(kIndexPrefix.size()));
  if (device == "cpu") return std::nullopt;
  const int gpu_index =
      communicator.get_rank_info().local_rank % std::max(1, kernels::cuda::get_device_count());
  const bool uses_gpu =
      device == "cuda" || platform::is_gpu_present() || !kernels::cuda::get_device_error(gpu_index);
  return uses_gpu ? std::optional(gpu_index) : std::nullopt;
}

c10::Device initialize_device(const EngineOptions& options,
                              distributed::Communicator& communicator) {
  initialize_threads(options, communicator);
  if (const auto gpu_index = select_gpu_index(options.device, communicator)) {
    return initialize_gpu(options, *gpu_index);
  }
  if (options.precision == Precision::kBf16 || options.precision == Precision::kFp16) {
    spdlog::info("`precision` is ignored on a CPU, which computes in fp32");
  }
  return at::kCPU;
}

std::string describe_device(c10::Device device) {
  if (device.is_cuda()) return kernels::cuda::query_device(device.index()).name;
  return fmt::format("CPU, {}, {}", format_count(platform::get_thread_count(), "thread"),
                     kernels::cpu::get_instruction_set());
}

void synchronize_device(c10::Device device) {
  if (device.is_cuda()) at::zeros({1}, device).cpu();
}

}  // namespace denoise::engine
