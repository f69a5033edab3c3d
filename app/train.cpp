#include "commands/train.h"

#include <csignal>

#include "commands.h"
#include "core/error.h"
#include "stop_signals.h"

namespace denoise::app {

void run_train(CommandLine& command_line, distributed::MpiCommunicator* mpi_communicator) {
  std::filesystem::path resume_path;
  command_line.add_option("--resume", &resume_path,
                          "A checkpoint or run directory to branch from, into a new `output`");
  const config::Settings settings = command_line.parse_settings();

  // If the reader of a pipe exits, as `| head` does, the run continues and logs to train.log.
  (void)std::signal(SIGPIPE, SIG_IGN);
  distributed::SingleProcessCommunicator single_process_communicator;
  distributed::Communicator* communicator = &single_process_communicator;
  if (mpi_communicator != nullptr) communicator = mpi_communicator;
  StopSignals stop_signals(mpi_communicator);
  try {
    commands::run_train(settings, resume_path, *communicator, stop_signals);
  } catch (const Cancelled&) {
    if (const auto failure = communicator->get_failure()) throw distributed::RankFailure(*failure);
    throw;
  }
}

}  // namespace denoise::app
