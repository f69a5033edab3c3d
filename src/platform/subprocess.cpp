#include "platform/subprocess.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <system_error>
#include <thread>

#include "core/error.h"

namespace denoise::platform {
namespace {

constexpr std::chrono::milliseconds kChildPollInterval{20};
constexpr int kExecFailureStatus = 127;

bool redirect_to_file(int descriptor, const char* path) {
  const int file_descriptor = ::open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  return file_descriptor >= 0 && ::dup2(file_descriptor, descriptor) >= 0;
}

pid_t spawn_child(std::vector<std::string>& arguments, const char* stdout_path,
                  const char* stderr_path) {
  std::string program_name = "denoise-train";
  std::vector<char*> argv{program_name.data()};
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  const pid_t child_pid = ::fork();
  if (child_pid < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot create a child process");
  }
  if (child_pid > 0) return child_pid;
  // An orphaned child would keep its GPU memory and the lock on its run directory.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (redirect_to_file(STDOUT_FILENO, stdout_path) &&
      redirect_to_file(STDERR_FILENO, stderr_path)) {
    ::execv("/proc/self/exe", argv.data());
  }
  ::_exit(kExecFailureStatus);
}

void terminate_child(pid_t child_pid) {
  // Send SIGTERM: Ctrl-C has already sent SIGINT to the child, and a second SIGINT would make it
  // exit without a checkpoint.
  ::kill(child_pid, SIGTERM);
  ::waitpid(child_pid, nullptr, 0);
}

}  // namespace

int run_subprocess(std::vector<std::string> arguments, const std::filesystem::path& stdout_path,
                   const std::filesystem::path& stderr_path, const std::stop_token& stop_token,
                   const std::function<void()>& on_poll) {
  const pid_t child_pid = spawn_child(arguments, stdout_path.c_str(), stderr_path.c_str());
  int wait_status = 0;
  bool is_running = true;
  try {
    while (is_running) {
      std::this_thread::sleep_for(kChildPollInterval);
      is_running = ::waitpid(child_pid, &wait_status, WNOHANG) == 0;
      throw_if_cancelled(stop_token);
      on_poll();
    }
  } catch (...) {
    if (is_running) terminate_child(child_pid);
    throw;
  }
  return WIFSIGNALED(wait_status) ? -WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

}  // namespace denoise::platform
