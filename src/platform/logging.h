#pragma once

// Configures spdlog's default logger. Call these functions before starting other threads.

#include <filesystem>

namespace denoise::platform {

/// Logs to stderr. Warnings have the prefix "warning: " and errors the prefix "error: ".
void initialize_logging();

/// Also appends subsequent messages, with timestamps, to `log_path`.
void add_log_file(const std::filesystem::path& log_path);

}  // namespace denoise::platform
