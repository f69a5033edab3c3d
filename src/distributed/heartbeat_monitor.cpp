#include "distributed/heartbeat_monitor.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "platform/periodic_thread.h"

namespace denoise::distributed {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};
constexpr int kPollsPerHeartbeat = 10;
constexpr int kMaxFlushPollCount = 20;
constexpr size_t kHeaderBytes = 2;           // the message type and its code
constexpr size_t kMaxErrorTextBytes = 2000;  // below MPI's eager limit, so sends do not block

}  // namespace

HeartbeatMonitor::HeartbeatMonitor(Transport& transport, std::chrono::seconds heartbeat_timeout,
                                   TerminationHandler on_termination)
    : transport_(transport),
      rank_info_(transport.get_rank_info()),
      heartbeat_timeout_(heartbeat_timeout),
      on_termination_(std::move(on_termination)) {
  for (int rank = 0; rank < rank_info_.rank_count; ++rank) {
    if ((rank == 0) != is_root_rank()) remote_ranks_.push_back({.rank = rank});
  }
  thread_ = platform::start_periodic_thread(kPollInterval, [this] {
    const std::scoped_lock lock(mutex_);
    poll_transport();
  });
}

std::optional<RankFailure> HeartbeatMonitor::get_failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

bool HeartbeatMonitor::shut_down(int exit_status, const std::string& error_message) {
  if (is_root_rank() && exit_status == 0) wait_for_remote_shutdown();
  {
    const std::scoped_lock lock(mutex_);
    send_to_remote_ranks(MessageType::kShutdown, exit_status, error_message);
  }
  for (int poll_index = 0; poll_index < kMaxFlushPollCount && !transport_.poll_sends();
       ++poll_index) {
    std::this_thread::sleep_for(kPollInterval);
  }
  if (is_root_rank()) {
    if (exit_status != 0 || !have_remote_ranks_shut_down()) return false;
  } else {
    wait_for_remote_shutdown();
    if (get_failure()) return false;
  }
  thread_ = {};
  return true;
}

bool HeartbeatMonitor::have_remote_ranks_shut_down() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(remote_ranks_, &RemoteRank::has_shut_down);
}

void HeartbeatMonitor::wait_for_remote_shutdown() const {
  while (!have_remote_ranks_shut_down() && !get_failure()) {
    std::this_thread::sleep_for(kPollInterval);
  }
}

void HeartbeatMonitor::poll_transport() {
  while (const auto message = transport_.try_receive_message()) handle_message(*message);
  const int64_t max_missed_poll_count = heartbeat_timeout_ / kPollInterval;
  for (RemoteRank& remote_rank : remote_ranks_) {
    if (!remote_rank.has_shut_down && ++remote_rank.missed_poll_count > max_missed_poll_count) {
      handle_timeout(remote_rank);
    }
  }
  if (++poll_count_ % kPollsPerHeartbeat == 0 || signal_number_ != 0) {
    send_to_remote_ranks(MessageType::kHeartbeat, signal_number_);
  }
  transport_.poll_sends();
}

void HeartbeatMonitor::handle_message(const Message& message) {
  RemoteRank& sender = remote_ranks_[is_root_rank() ? message.source_rank - 1 : 0];
  const int code = static_cast<unsigned char>(message.payload[1]);
  sender.missed_poll_count = 0;
  sender.has_shut_down = static_cast<MessageType>(message.payload[0]) == MessageType::kShutdown;
  if (code == 0) return;
  if (!sender.has_shut_down) {
    signal_number_ = code;
    return;
  }
  if (failure_) return;
  failure_.emplace(
      code, fmt::format("on rank {}: {}", sender.rank, message.payload.substr(kHeaderBytes)));
  if (!is_root_rank()) on_termination_(code);
}

void HeartbeatMonitor::handle_timeout(const RemoteRank& remote_rank) {
  if (failure_) return;
  failure_.emplace(EXIT_FAILURE,
                   fmt::format("no heartbeat from rank {} for {} s; rerun the command to resume",
                               remote_rank.rank, heartbeat_timeout_.count()));
  if (is_root_rank()) return;
  spdlog::critical("{}", failure_->what());
  on_termination_(EXIT_FAILURE);
}

void HeartbeatMonitor::send_to_remote_ranks(MessageType type, int code, const std::string& text) {
  if (has_sent_shutdown_) return;
  has_sent_shutdown_ = type == MessageType::kShutdown;
  const std::string payload = std::string{static_cast<char>(type), static_cast<char>(code)} +
                              text.substr(0, kMaxErrorTextBytes);
  for (const RemoteRank& remote_rank : remote_ranks_) {
    transport_.send_message(remote_rank.rank, payload);
  }
}

}  // namespace denoise::distributed
