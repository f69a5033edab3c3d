#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "commands/stop_controller.h"

namespace denoise::commands {

/// Generates a phantom data set in `output_directory` and trains on it with configs/demo.yaml and
/// the KEY=VALUE `overrides`. Prints the PSNR gain of the network and of the best Gaussian blur,
/// and writes `demo.png`. Throws Cancelled after a stop request during training.
void run_demo(const std::filesystem::path& output_directory,
              const std::vector<std::string>& overrides, StopController& stop_controller);

}  // namespace denoise::commands
