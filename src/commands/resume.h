#pragma once

#include <filesystem>

#include "checkpoint/run_directory.h"
#include "config/settings.h"
#include "distributed/communicator.h"
#include "training/start_point.h"

namespace denoise::commands {

struct ResolvedStart {
  config::Settings
      settings;  // with `model.freeze_batch_norm` and `data.selection_version` resolved
  training::StartPoint start_point;
};

/// Resumes the run in `run_directory` if it has a checkpoint; otherwise branches from `resume_path`
/// if that is not empty; otherwise starts a new run. Collective: `run_directory` is null on all
/// ranks except the root rank.
///
/// Throws InputError for settings that must not change or that differ between ranks, and if
/// `resume_path` would overwrite the existing run.
ResolvedStart resolve_start(const config::Settings& settings,
                            checkpoint::RunDirectory* run_directory,
                            const std::filesystem::path& resume_path,
                            distributed::Communicator& communicator);

}  // namespace denoise::commands
