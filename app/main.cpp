#include <fcntl.h>
#include <malloc.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>
#include <vector>

#include "command_table.h"
#include "core/error.h"
#include "distributed/launcher.h"
#include "distributed/mpi_communicator.h"
#include "platform/logging.h"
#include "stop_signals.h"

namespace denoise::app {
namespace {

constexpr int kInputErrorStatus = 2;
constexpr int kOutOfMemoryStatus = 3;

struct ExitStatus {
  int code = EXIT_SUCCESS;
  std::string error_message{};  // empty after success and after a stop signal
};

/// Sets `mpi_communicator` if the command is distributed and several processes were launched.
void dispatch_command(std::vector<std::string> arguments,
                      std::unique_ptr<distributed::MpiCommunicator>& mpi_communicator) {
  if (arguments == std::vector<std::string>{"--version"}) {
    print_version();
    return;
  }
  const bool has_command_name = !arguments.empty() && !arguments.front().starts_with('-');
  const Command& command =
      has_command_name ? find_command(arguments.front()) : get_default_command();
  std::string program_name = "denoise-train";
  if (has_command_name) {
    program_name += " " + arguments.front();
    arguments.erase(arguments.begin());
  }
  CommandLine command_line(program_name, command.summary,
                           format_help_footer(command, !has_command_name), std::move(arguments));

  if (const auto* function = std::get_if<Command::SingleProcessFunction>(&command.function)) {
    distributed::check_single_process(command.name);
    (*function)(command_line);
    return;
  }
  mpi_communicator =
      distributed::create_mpi_communicator([](int exit_status) { std::_Exit(exit_status); });
  if (mpi_communicator && !mpi_communicator->is_root_rank()) {
    spdlog::set_level(spdlog::level::critical);
  }
  std::get<Command::DistributedFunction>(command.function)(command_line, mpi_communicator.get());
}

/// Returns EXIT_FAILURE if any write to stdout has failed.
ExitStatus flush_stdout() {
  const int error_number = std::fflush(stdout) == 0 ? EIO : errno;
  if (std::ferror(stdout) == 0) return {};
  return {EXIT_FAILURE, "cannot write to stdout: " + std::generic_category().message(error_number)};
}

/// OpenMP reads the CPU affinity when it is loaded, before main(), so a new affinity requires
/// re-executing the program.
void restart_without_core_binding(char** argv) {
  if (!distributed::release_default_core_binding()) return;
  ::execv(std::filesystem::read_symlink("/proc/self/exe").c_str(), argv);
  throw std::system_error(errno, std::generic_category(),
                          "cannot re-execute /proc/self/exe to reset the CPU affinity");
}

/// The next open() would reuse a closed standard descriptor, and that file would receive the
/// output. Writes to the read-only placeholder still fail.
void reserve_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(descriptor, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

ExitStatus run_program(int argc, char** argv,
                       std::unique_ptr<distributed::MpiCommunicator>& mpi_communicator) {
  try {
    platform::initialize_logging();
    restart_without_core_binding(argv);
    dispatch_command({argv + 1, argv + argc}, mpi_communicator);
    return flush_stdout();
  } catch (const HelpRequested&) {
    return flush_stdout();
  } catch (const Cancelled&) {
    return {get_stop_exit_status()};
  } catch (const distributed::RankFailure& error) {
    return {error.get_exit_status(), error.what()};
  } catch (const InputError& error) {
    return {kInputErrorStatus, error.what()};
  } catch (const MemoryError& error) {
    return {kOutOfMemoryStatus, error.what()};
  } catch (const std::exception& error) {
    return {is_out_of_memory(error) ? kOutOfMemoryStatus : EXIT_FAILURE, error.what()};
  }
}

}  // namespace
}  // namespace denoise::app

int main(int argc, char** argv) {
  denoise::app::reserve_standard_descriptors();
  // With its adaptive threshold, glibc serves image-sized blocks from the heap, which then
  // fragments and grows with each epoch.
  mallopt(M_MMAP_THRESHOLD, 256 * 1024);

  std::unique_ptr<denoise::distributed::MpiCommunicator> mpi_communicator;
  const auto [exit_code, error_message] = denoise::app::run_program(argc, argv, mpi_communicator);
  if (!error_message.empty()) spdlog::error("{}", error_message);
  if (mpi_communicator) mpi_communicator->shut_down(exit_code, error_message);
  return exit_code;
}
