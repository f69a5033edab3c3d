#pragma once

#include <filesystem>
#include <string>

#include "commands/eval_summary.h"

// The human-readable results of `eval`.
namespace denoise::commands {

/// The settings and the table of means, for a terminal.
std::string format_summary_text(const EvalSummary& summary);

/// Writes a self-contained page that adds the slice viewer, the noise power spectra and the
/// patients. Throws InputError if `path` is a file other than a report.
void write_summary_page(const std::filesystem::path& path, const EvalSummary& summary);

}  // namespace denoise::commands
