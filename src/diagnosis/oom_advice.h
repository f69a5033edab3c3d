#pragma once

#include <string>

#include "diagnosis/oom_message.h"

namespace denoise::diagnosis {

/// Returns a multi-line explanation that applies to any PyTorch model: the meaning of each
/// statistic, the probable cause and the remedies.
std::string format_oom_advice(const OomMessage& message);

}  // namespace denoise::diagnosis
