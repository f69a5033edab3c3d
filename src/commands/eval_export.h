#pragma once

#include <string>

#include "commands/eval_summary.h"

// The machine-readable results of `eval`. docs/evaluation.md specifies the keys and the columns.
namespace denoise::commands {

std::string format_summary_json(const EvalSummary& summary);

std::string format_slice_csv(const EvalSummary& summary);

/// Has only the header row if the patients are unknown.
std::string format_patient_csv(const EvalSummary& summary);

}  // namespace denoise::commands
