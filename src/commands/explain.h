#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "config/settings.h"

namespace denoise::commands {

/// Returns the cause of the last PyTorch out-of-memory error in `text`, and its remedies. Given the
/// settings of the failed run, it also identifies the failed operation and settings that fit.
/// Throws InputError if `text` contains no such error.
std::string explain_oom_message(std::string_view text,
                                const std::optional<config::Settings>& settings);

}  // namespace denoise::commands
