#include "diagnosis/oom_advice.h"

#include <spdlog/fmt/fmt.h>

#include <string_view>

#include "diagnosis/oom_diagnosis.h"

namespace denoise::diagnosis {
namespace {

constexpr std::string_view kLiveTensorRemedies = R"(
  - If the error occurs after several epochs, tensors are accumulating. Detach stored losses and
    outputs: `total += loss.item()`, not `total += loss`, which retains the graph of every step.
  - If it occurs in validation, validate in batches, under `torch.no_grad()`.
  - Store the data set in host memory or on disk, and transfer one batch at a time.
  - If it occurs in the first steps, checkpoint activations (`torch.utils.checkpoint`), or use
    `torch.autocast`. A smaller batch also reduces memory, but changes the BatchNorm statistics, as
    does gradient accumulation.)";

constexpr std::string_view kFragmentationRemedies = R"(
  - To reduce fragmentation, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True (before PyTorch
    2.1, max_split_size_mb:128), and use the same tensor shapes in every step.
    `torch.cuda.empty_cache()` has no effect: PyTorch empties the cache before it fails.)";

constexpr std::string_view kGraphPoolRemedies = R"(
  - Each captured CUDA graph stores its intermediate tensors in a private pool, which other tensors
    cannot use. `torch.compile` captures one graph per input shape with mode="reduce-overhead" or
    "max-autotune": use fixed shapes, the default mode or "max-autotune-no-cudagraphs".
  - With `torch.cuda.graph`, pass the same `pool` to all graphs, and delete unused graphs.)";

constexpr std::string_view kOversubscriptionRemedies = R"(
  - Host memory is much slower than GPU memory, so reduce the tensors to fit the capacity. On
    Windows and WSL, the driver's "CUDA - Sysmem Fallback Policy" setting controls this.)";

constexpr std::string_view kMpsRemedies = R"(
  - The GPU, the CPU and other applications use the same memory; check it in Activity Monitor.
  - Call `torch.mps.empty_cache()` between epochs, and use the same tensor shapes in every step.
  - PYTORCH_MPS_HIGH_WATERMARK_RATIO sets the limit. 0.0 disables it, which can exhaust the
    system's memory.)";

constexpr std::string_view kSharedMemoryRemedies = R"(
  - Check its size with `df -h /dev/shm`. Docker's default is 64 MB: pass `--shm-size=8g` or
    `--ipc=host`. On Kubernetes, mount an emptyDir volume with `medium: Memory` at /dev/shm.
  - It stores up to num_workers x prefetch_factor batches, so reduce either value or the batch size.
    `num_workers=0` uses no shared memory.)";

constexpr std::string_view kOtherLibraryRemedies = R"(
  - TensorFlow and JAX preallocate most of the GPU's memory. Hide the GPU from them, or set
    TF_FORCE_GPU_ALLOW_GROWTH=true or XLA_PYTHON_CLIENT_PREALLOCATE=false.)";

constexpr std::string_view kMemoryFractionRemedies = R"(
  - Increase or remove the limit that `torch.cuda.set_per_process_memory_fraction` sets.)";

constexpr std::string_view kExternalLimitRemedies = R"(
  - Check the host memory (`free -h`) and the limits of the process (`ulimit -v`), the job or the
    container, and on Windows the page file. Fewer DataLoader workers and `pin_memory=False` reduce
    host memory usage.
  - Check that the driver supports PyTorch's CUDA version, and that no GPU memory quota applies.)";

constexpr std::string_view kHostRemedies = R"(
  - Read the data set lazily instead of loading it into memory, and use fewer DataLoader workers.
  - Check `free -h`, `ulimit -v`, and the memory limit of the job or the container.
  - If the model runs on the CPU, validate in batches under `torch.no_grad()`, detach stored losses,
    and checkpoint activations (`torch.utils.checkpoint`).)";

constexpr std::string_view kRequestSizeNote = R"(

Why a smaller model can fail on a larger request_description
  The requested size is that of the last tensor, not the model's total requirement. Like every
  tensor saved for the backward pass, it is batch x channels x height x width, independent of the
  parameter count. A smaller model can run more layers before memory is exhausted, and then fail on
  a larger tensor.)";

std::string format_cause(std::string_view cause, std::string_view remedies) {
  return fmt::format("Cause: {}\n\nRemedies{}\n", cause, remedies);
}

std::string format_statistic(Bytes size_bytes, std::string_view name,
                             std::string_view description) {
  return fmt::format("  {:>10}  {:<11}{}\n", format_bytes(size_bytes), name, description);
}

std::string format_other_process_remedies(MemoryKind kind) {
  const auto select_for_vendor = [kind](const char* nvidia, const char* amd, const char* intel) {
    if (kind == MemoryKind::kXpu) return intel;
    return kind == MemoryKind::kHip ? amd : nvidia;
  };
  return fmt::format(
      R"(
  - Run `{}` to list the processes on the GPU, such as a notebook kernel or an earlier run.
    Stop those that you no longer need, or select another GPU with {}.)",
      select_for_vendor("nvidia-smi", "rocm-smi --showpids", "xpu-smi ps"),
      select_for_vendor("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"));
}

std::string format_mps_advice(Bytes requested_bytes, const MpsStatistics& mps) {
  std::string table = "Memory statistics\n";
  table += format_statistic(requested_bytes, "requested", "the allocation that failed");
  table += format_statistic(mps.allocated_bytes, "allocated", "by PyTorch's MPS allocator");
  table += format_statistic(mps.other_bytes, "other",
                            "allocated by Metal for this process, such as compiled graphs");
  if (mps.allowed_bytes) {
    table += format_statistic(*mps.allowed_bytes, "allowed", "PyTorch's limit on their sum");
  }
  const Bytes total_bytes = requested_bytes + mps.allocated_bytes + mps.other_bytes;
  const bool exceeds_limit = mps.allowed_bytes && total_bytes > *mps.allowed_bytes;
  const std::string cause = fmt::format(
      "the unified memory of an Apple GPU (MPS) is exhausted. Including the request, this\n"
      "  process requires {}, which {}.",
      format_bytes(total_bytes),
      exceeds_limit ? "exceeds PyTorch's limit" : "Metal could not allocate");
  return table + "\n" + format_cause(cause, fmt::format("{}{}", kLiveTensorRemedies, kMpsRemedies));
}

std::string format_gpu_statistics(Bytes requested_bytes, const GpuStatistics& gpu,
                                  const OomDiagnosis& diagnosis) {
  std::string table = "Memory statistics\n";
  const auto append_row = [&table](Bytes size_bytes, const char* name, const char* description) {
    table += format_statistic(size_bytes, name, description);
  };
  append_row(requested_bytes, "requested", "the allocation that failed; not included below");
  append_row(gpu.capacity_bytes, "capacity", "the total memory of the GPU");
  append_row(gpu.allocated_bytes, "allocated",
             "live tensors: weights, optimizer state, data, activations");
  if (gpu.graph_pool_bytes > 0) {
    append_row(gpu.graph_pool_bytes, "graphs", "the part of `allocated` in CUDA graph pools");
  }
  append_row(gpu.get_reserved_bytes(), "reserved",
             "obtained by PyTorch from the driver: allocated + cached");
  append_row(gpu.cached_bytes, "cached", "unused blocks, each smaller than the request");
  append_row(diagnosis.context_bytes + diagnosis.other_process_bytes, "external",
             "the CUDA context and other processes");
  append_row(gpu.free_bytes, "free", "not in use by any process");
  if (gpu.allowed_bytes) {
    append_row(*gpu.allowed_bytes, "allowed", "the limit that this process has configured");
  }
  return table;
}

std::string format_live_tensor_advice(Bytes requested_bytes, const GpuStatistics& gpu,
                                      const OomDiagnosis& diagnosis, MemoryKind kind) {
  const Bytes threshold_bytes = gpu.capacity_bytes / 20;
  const bool is_fragmented = gpu.cached_bytes >= threshold_bytes;
  const bool has_other_processes = diagnosis.other_process_bytes >= threshold_bytes;
  std::string cause =
      fmt::format("{}live tensors. They use {}% of the capacity, or {}% including the request.",
                  is_fragmented || has_other_processes ? "mostly " : "",
                  100 * gpu.allocated_bytes / gpu.capacity_bytes,
                  100 * (gpu.allocated_bytes + requested_bytes) / gpu.capacity_bytes);
  std::string remedies(kLiveTensorRemedies);
  if (is_fragmented) {
    cause += fmt::format("\n  Another {} is unusable because of fragmentation.",
                         format_bytes(gpu.cached_bytes));
    remedies += kFragmentationRemedies;
  }
  if (has_other_processes) {
    cause += fmt::format("\n  Other processes use about {}.",
                         format_bytes(diagnosis.other_process_bytes));
    remedies += format_other_process_remedies(kind);
  }
  if (requested_bytes > gpu.capacity_bytes / 2) {
    cause +=
        "\n  The request exceeds half of the capacity: check for an entire data set passed as one"
        "\n  batch, or for an unintended broadcast.";
  }
  remedies += kRequestSizeNote;
  return format_cause(cause, remedies);
}

std::string format_gpu_advice(Bytes requested_bytes, const GpuStatistics& gpu,
                              const OomDiagnosis& diagnosis, MemoryKind kind) {
  const auto format_advice = [](fmt::format_string<std::string> cause_format, Bytes size_bytes,
                                std::string_view remedies) {
    return format_cause(fmt::format(cause_format, format_bytes(size_bytes)), remedies);
  };
  switch (diagnosis.cause) {
    case OomCause::kLiveTensors:
      break;
    case OomCause::kOversubscription: {
      const bool is_fragmented = gpu.allocated_bytes + requested_bytes <= gpu.capacity_bytes;
      return format_advice(
          "oversubscription. PyTorch has reserved more than the capacity, so the driver has\n"
          "  allocated at least {} in host memory, and has reached its limit for that too.",
          gpu.get_reserved_bytes() - gpu.capacity_bytes,
          fmt::format("{}{}{}", kOversubscriptionRemedies, kLiveTensorRemedies,
                      is_fragmented ? kFragmentationRemedies : ""));
    }
    case OomCause::kGraphPools:
      return format_advice("CUDA graph pools, which use {} of the allocated memory.",
                           gpu.graph_pool_bytes, kGraphPoolRemedies);
    case OomCause::kFragmentation:
      return format_advice(
          "fragmentation. PyTorch has {} cached, but no contiguous block is large enough.",
          gpu.cached_bytes, fmt::format("{}{}", kFragmentationRemedies, kLiveTensorRemedies));
    case OomCause::kOtherProcess:
      return format_advice("another process. Other processes use about {}.",
                           diagnosis.other_process_bytes, format_other_process_remedies(kind));
    case OomCause::kOtherLibrary:
      return format_advice(
          "another library in this process, which uses {} outside PyTorch's allocator.",
          diagnosis.context_bytes, kOtherLibraryRemedies);
    case OomCause::kMemoryFraction:
      return format_advice(
          "a process limit, despite sufficient free memory. PyTorch is limited to {}.",
          diagnosis.available_bytes, kMemoryFractionRemedies);
    case OomCause::kExternalLimit:
      return format_advice(
          "a driver, host-memory or process limit. The request failed despite sufficient\n"
          "  free memory ({}), so a smaller batch will not help.",
          gpu.free_bytes, kExternalLimitRemedies);
  }
  return format_live_tensor_advice(requested_bytes, gpu, diagnosis, kind);
}

std::string format_advice_without_statistics(MemoryKind kind) {
  return format_cause(
      "unknown, because the message contains no memory statistics. The runtime and its libraries\n"
      "  report this error when the GPU's memory is exhausted, often during initialization.",
      fmt::format(R"({}
  - Print `torch.{}.memory_allocated()` before the line that fails. If PyTorch uses most of the
    GPU's memory:{})",
                  format_other_process_remedies(kind), kind == MemoryKind::kXpu ? "xpu" : "cuda",
                  kLiveTensorRemedies));
}

}  // namespace

std::string format_oom_advice(const OomMessage& message) {
  if (message.kind == MemoryKind::kSharedMemory) {
    return format_cause(
        "shared memory (/dev/shm) is full. DataLoader workers transfer their batches through it;\n"
        "  GPU memory is not involved.",
        kSharedMemoryRemedies);
  }
  if (message.mps) return format_mps_advice(*message.requested_bytes, *message.mps);
  if (message.kind == MemoryKind::kHost) {
    const std::string request_description =
        message.requested_bytes ? format_bytes(*message.requested_bytes) : "a tensor";
    return format_cause(
        fmt::format("host memory, not GPU memory, is insufficient for {}.", request_description),
        kHostRemedies);
  }
  if (!message.gpu) return format_advice_without_statistics(message.kind);
  const Bytes requested_bytes = *message.requested_bytes;
  const OomDiagnosis diagnosis = diagnose_oom(requested_bytes, *message.gpu);
  return format_gpu_statistics(requested_bytes, *message.gpu, diagnosis) + "\n" +
         format_gpu_advice(requested_bytes, *message.gpu, diagnosis, message.kind);
}

}  // namespace denoise::diagnosis
