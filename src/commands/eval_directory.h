#pragma once

#include <filesystem>
#include <string>

#include "commands/output_lock.h"

namespace denoise::commands {

inline constexpr const char* kSummaryFile = "summary.json";
inline constexpr const char* kSummaryPageFile = "summary.html";
inline constexpr const char* kPatientScoresFile = "patient-scores.csv";
inline constexpr const char* kSliceScoresFile = "slices.csv";
inline constexpr const char* kBestImageFile = "best.png";
inline constexpr const char* kMedianImageFile = "median.png";
inline constexpr const char* kWorstImageFile = "worst.png";

/// The locked output directory of one evaluation ID.
struct EvalDirectory {
  std::filesystem::path path;
  OutputLock lock;
};

/// Throws InputError if `path` contains the results of another evaluation, or is locked.
EvalDirectory acquire_eval_directory(const std::filesystem::path& path,
                                     const std::string& evaluation_id);

/// Acquires the first of `path`, `path`-2, `path`-3 and so on that contains no other evaluation.
EvalDirectory acquire_numbered_eval_directory(const std::filesystem::path& path,
                                              const std::string& evaluation_id);

}  // namespace denoise::commands
