#pragma once

#include <c10/core/Device.h>

#include <filesystem>
#include <functional>

#include "commands/stop_controller.h"
#include "config/settings.h"
#include "distributed/communicator.h"

namespace denoise::training {
class Trainer;
}

namespace denoise::commands {

/// Starts, resumes or branches the run in `settings.output_directory`, trains it to completion and
/// prints its best checkpoint. `resume_path` is the argument of --resume and may be empty. All
/// ranks call this. Throws Cancelled after a stop request, with the last completed step saved.
void run_train(const config::Settings& settings, const std::filesystem::path& resume_path,
               distributed::Communicator& communicator, StopController& stop_controller);

/// Implements run_train() on an initialized `device`. If `on_complete` is set, the root rank calls
/// it with the Trainer after the run.
void run_train_on_device(const config::Settings& settings, c10::Device device,
                         const std::filesystem::path& resume_path,
                         distributed::Communicator& communicator, StopController& stop_controller,
                         const std::function<void(training::Trainer&)>& on_complete = {});

}  // namespace denoise::commands
