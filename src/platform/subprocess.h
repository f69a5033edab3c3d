#pragma once

#include <filesystem>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

namespace denoise::platform {

/// Runs the current executable with `arguments` in a child process and waits for it. Returns its
/// exit status, or the negated number of the signal that killed it. Its stdout and stderr
/// overwrite `stdout_path` and `stderr_path`.
///
/// Calls `on_poll` every 20 ms. After a stop request, sends SIGTERM to the child, waits for it and
/// throws Cancelled.
int run_subprocess(std::vector<std::string> arguments, const std::filesystem::path& stdout_path,
                   const std::filesystem::path& stderr_path, const std::stop_token& stop_token,
                   const std::function<void()>& on_poll);

}  // namespace denoise::platform
