#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>
#include <torch/headeronly/version.h>

#include "commands.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/cuda/device.h"

namespace denoise::app {

void print_version() {
  fmt::print("denoise-train {}\nLibTorch {}\n{}\nCPU kernels: {} (this processor supports {})\n",
             DENOISE_VERSION, TORCH_VERSION, kernels::cuda::get_version_string(),
             kernels::cpu::get_instruction_set(),
             fmt::join(kernels::cpu::list_instruction_sets(), ", "));
}

}  // namespace denoise::app
