#include "stop_signals.h"

#include <spdlog/spdlog.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <utility>

#include "platform/periodic_thread.h"

namespace denoise::app {
namespace {

constexpr std::chrono::milliseconds kSignalPollInterval{20};

// The stop timeout is a poll count, so that it excludes the time that the process is suspended.
constexpr int kStopTimeoutPollCount = std::chrono::seconds{3} / kSignalPollInterval;

// Global, because a signal handler has no context argument. 0 until a signal arrives.
std::atomic<int> received_signal{0};  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

/// std::stop_source::request_stop is not async-signal-safe, so the watchdog thread calls it.
void record_signal(int signal_number) { received_signal = signal_number; }

}  // namespace

int get_stop_exit_status() { return 128 + received_signal; }

void StopSignals::enable_requests(std::function<void()> on_timeout) {
  for (size_t index = 0; index < kSignals.size(); ++index) {
    const int signal_number = kSignals[index];
    ::sigaction(signal_number, nullptr, &previous_actions_[index]);
    if (signal_number == SIGHUP && previous_actions_[index].sa_handler == SIG_IGN) continue;
    struct sigaction action{};
    action.sa_handler = record_signal;
    action.sa_flags = static_cast<int>(SA_RESTART | (signal_number == SIGINT ? SA_RESETHAND : 0));
    ::sigaction(signal_number, &action, nullptr);
  }
  watchdog_thread_ = platform::start_periodic_thread(
      kSignalPollInterval, [this, on_timeout = std::move(on_timeout), poll_count = 0]() mutable {
        poll_stop_conditions();
        if (stop_source_.stop_requested() && ++poll_count > kStopTimeoutPollCount) {
          exit_after_timeout(on_timeout);
        }
      });
}

void StopSignals::disable_requests() {
  watchdog_thread_ = {};
  poll_stop_conditions();
  // After a signal the handlers remain, so that a repeated SIGTERM cannot change the exit status.
  if (received_signal != 0) return;
  for (size_t index = 0; index < kSignals.size(); ++index) {
    ::sigaction(kSignals[index], &previous_actions_[index], nullptr);
  }
}

void StopSignals::poll_stop_conditions() {
  if (communicator_ != nullptr) {
    if (!communicator_->is_root_rank()) {
      if (received_signal != 0) communicator_->forward_signal(received_signal);
      return;
    }
    int expected_signal = 0;  // a local signal has priority over a forwarded signal
    received_signal.compare_exchange_strong(expected_signal, communicator_->get_forwarded_signal());
    if (communicator_->get_failure()) stop_source_.request_stop();
  }
  if (received_signal != 0) stop_source_.request_stop();
}

void StopSignals::exit_after_timeout(const std::function<void()>& on_timeout) {
  int exit_status = get_stop_exit_status();
  try {
    on_timeout();
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    exit_status = EXIT_FAILURE;
  }
  if (communicator_ != nullptr) {
    if (const auto failure = communicator_->get_failure()) {
      spdlog::error("{}", failure->what());
      exit_status = failure->get_exit_status();
    }
    communicator_->shut_down(exit_status, {});
  }
  std::_Exit(exit_status);
}

}  // namespace denoise::app
