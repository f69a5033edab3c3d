#include "commands/eval_directory.h"

#include <algorithm>
#include <array>
#include <optional>

#include "platform/files.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEvaluationIdFile = ".evaluation";
constexpr std::array kResultFiles{kSummaryFile,       kSummaryPageFile, kSliceScoresFile,
                                  kPatientScoresFile, kBestImageFile,   kMedianImageFile,
                                  kWorstImageFile};

/// Returns nullopt if `path` contains the results of another evaluation. Throws OutputLockedError.
std::optional<EvalDirectory> try_acquire_eval_directory(const fs::path& path,
                                                        const std::string& evaluation_id) {
  EvalDirectory directory{path, OutputLock(path / kSummaryFile, OutputLock::Scope::kFile)};
  const fs::path id_path = path / kEvaluationIdFile;
  if (fs::exists(id_path) && platform::read_file(id_path) == evaluation_id) return directory;
  if (std::ranges::any_of(kResultFiles,
                          [&](const char* name) { return fs::exists(path / name); })) {
    return std::nullopt;
  }
  platform::write_file_atomically(id_path, evaluation_id);
  return directory;
}

}  // namespace

EvalDirectory acquire_eval_directory(const fs::path& path, const std::string& evaluation_id) {
  if (auto directory = try_acquire_eval_directory(path, evaluation_id)) {
    return *std::move(directory);
  }
  throw InputError(
      "{} contains the results of a different model, data set or settings; delete them, or choose "
      "another --output",
      path.string());
}

EvalDirectory acquire_numbered_eval_directory(const fs::path& path,
                                              const std::string& evaluation_id) {
  for (int suffix_number = 1;; ++suffix_number) {
    const fs::path candidate_path =
        path.string() + (suffix_number == 1 ? "" : fmt::format("-{}", suffix_number));
    const bool is_new_directory = !fs::exists(candidate_path);
    try {
      if (auto directory = try_acquire_eval_directory(candidate_path, evaluation_id)) {
        return *std::move(directory);
      }
    } catch (const OutputLockedError&) {
      // If a new directory is still empty, the lock is on a parent, so every candidate would fail.
      if (is_new_directory && fs::is_empty(candidate_path)) throw;
    }
  }
}

}  // namespace denoise::commands
