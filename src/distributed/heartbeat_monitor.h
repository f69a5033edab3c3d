#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "distributed/transport.h"

namespace denoise::distributed {

/// Called on a non-root rank when the root rank ends the job with a nonzero `exit_status` or times
/// out. It runs on the heartbeat thread and must not call the monitor or its communicator. If it
/// returns, pending and later collectives throw RankFailure.
using TerminationHandler = std::function<void(int exit_status)>;

/// Exchanges heartbeats between the root rank and every other rank on a background thread, so
/// that failure detection does not depend on the duration of a step. MPI blocks indefinitely on a
/// terminated rank, and not every launcher detects one. All methods are thread-safe.
class HeartbeatMonitor {
 public:
  /// `transport` must outlive the monitor.
  HeartbeatMonitor(Transport& transport, std::chrono::seconds heartbeat_timeout,
                   TerminationHandler on_termination);

  [[nodiscard]] std::optional<RankFailure> get_failure() const;

  /// Includes `signal_number` in subsequent heartbeats.
  void forward_signal(int signal_number) { signal_number_ = signal_number; }
  [[nodiscard]] int get_forwarded_signal() const { return signal_number_; }

  /// Runs the shutdown protocol described at MpiCommunicator::shut_down. Returns true if all ranks
  /// succeeded; the heartbeat thread has then stopped and the transport can be finalized.
  [[nodiscard]] bool shut_down(int exit_status, const std::string& error_message);

 private:
  /// The first byte of a message. The second byte is a code.
  enum class MessageType : char {
    kHeartbeat,  // code: the stop signal that the sender received, or 0
    kShutdown,   // code: the sender's exit status, followed by its error message
  };

  struct RemoteRank {
    int rank = 0;
    int64_t missed_poll_count = 0;  // polls, not seconds, so that a suspended job does not time out
    bool has_shut_down = false;
  };

  [[nodiscard]] bool is_root_rank() const { return rank_info_.rank == 0; }
  [[nodiscard]] bool have_remote_ranks_shut_down() const;
  void wait_for_remote_shutdown() const;

  // The following four methods require the caller to lock `mutex_`.
  void poll_transport();
  void handle_message(const Message& message);
  void handle_timeout(const RemoteRank& remote_rank);
  void send_to_remote_ranks(MessageType type, int code, const std::string& text = {});

  Transport& transport_;
  RankInfo rank_info_;
  std::chrono::seconds heartbeat_timeout_;
  TerminationHandler on_termination_;
  std::atomic<int> signal_number_ = 0;

  mutable std::mutex mutex_;
  std::vector<RemoteRank> remote_ranks_;  // on the root: all other ranks; otherwise: the root
  std::optional<RankFailure> failure_;
  bool has_sent_shutdown_ = false;
  int64_t poll_count_ = 0;
  std::jthread thread_;
};

}  // namespace denoise::distributed
