#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "core/bytes.h"

namespace denoise::engine {

/// A weighted sum of mean losses; docs/training.md defines the terms.
struct Loss {
  static const Loss kMse;
  static const Loss kL1;

  double mse_weight = 0;
  double l1_weight = 0;
  double charbonnier_weight = 0;
  double ssim_weight = 0;  // of 1 - SSIM

  bool operator==(const Loss&) const = default;
};

inline constexpr Loss Loss::kMse{.mse_weight = 1};
inline constexpr Loss Loss::kL1{.l1_weight = 1};

/// The implementation that computes a batch's gradients.
enum class ExecutionMode : uint8_t {
  kPlanned,   // the memory plan, with native kernels
  kLibtorch,  // the memory plan, with LibTorch's operations
  kAutograd,  // plain autograd on the full batch, without a memory budget: the reference
};

/// The dtype of intermediate tensors on a GPU. A CPU always computes in fp32.
enum class Precision : uint8_t { kAuto, kFp32, kBf16, kFp16 };

struct EngineOptions {
  Loss loss = Loss::kMse;  // of Engine::train_step
  ExecutionMode execution_mode = ExecutionMode::kPlanned;
  Precision precision = Precision::kAuto;
  bool is_deterministic = false;         // applies to a GPU; a CPU is always deterministic
  std::optional<Bytes> memory_budget{};  // for the process; empty: the available memory
  std::string device = "auto";           // for initialize_device: auto, cpu, cuda or cuda:N
  int thread_count = 0;                  // for initialize_threads; 0: all usable cores

  /// For an engine within another program: `memory_budget` is required, excludes the memory that
  /// the process has already allocated, and is not compared with the available memory.
  bool is_budget_incremental = false;
  /// Called before each kernel, on the calling thread. It may throw to abort the call.
  std::function<void()> check_interrupt{};
};

}  // namespace denoise::engine
