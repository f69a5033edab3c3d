#include <gmock/gmock.h>

#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <future>
#include <mutex>
#include <utility>

#include "distributed/heartbeat_monitor.h"

namespace denoise::distributed {
namespace {

constexpr std::chrono::seconds kLongTimeout{60};

/// The message queues of two ranks in one process.
struct MessageQueues {
  std::mutex mutex;
  std::array<std::deque<Message>, 2> by_rank;
};

/// Supports only point-to-point messages.
class InProcessTransport final : public Transport {
 public:
  InProcessTransport(MessageQueues& queues, int rank) : queues_(queues), rank_(rank) {}

  [[nodiscard]] RankInfo get_rank_info() const override { return {rank_, 2, 0, rank_}; }
  void start_collective(Collective /*collective*/, std::span<std::byte> /*buffer*/) override {}
  bool poll_collective() override { return false; }
  bool poll_sends() override { return true; }
  void finalize() override {}

  void send_message(int destination_rank, std::string payload) override {
    const std::scoped_lock lock(queues_.mutex);
    queues_.by_rank.at(destination_rank).push_back({rank_, std::move(payload)});
  }

  std::optional<Message> try_receive_message() override {
    const std::scoped_lock lock(queues_.mutex);
    std::deque<Message>& queue = queues_.by_rank.at(rank_);
    if (queue.empty()) return std::nullopt;
    Message message = std::move(queue.front());
    queue.pop_front();
    return message;
  }

 private:
  MessageQueues& queues_;
  int rank_;
};

class HeartbeatMonitorTest : public testing::Test {
 protected:
  MessageQueues queues;
  InProcessTransport root_transport{queues, 0};
  InProcessTransport worker_transport{queues, 1};
  std::atomic<int> termination_status = 0;
  TerminationHandler record_termination = [this](int exit_status) {
    termination_status = exit_status;
  };
};

TEST_F(HeartbeatMonitorTest, SuccessfulShutdownDoesNotCallTerminationHandler) {
  HeartbeatMonitor root_monitor(root_transport, kLongTimeout, record_termination);
  HeartbeatMonitor worker_monitor(worker_transport, kLongTimeout, record_termination);
  auto worker_result =
      std::async(std::launch::async, [&] { return worker_monitor.shut_down(0, ""); });
  EXPECT_TRUE(root_monitor.shut_down(0, ""));
  EXPECT_TRUE(worker_result.get());
  EXPECT_EQ(termination_status, 0);
}

TEST_F(HeartbeatMonitorTest, WorkerReportsErrorAndReceivesRootExitStatus) {
  HeartbeatMonitor root_monitor(root_transport, kLongTimeout, record_termination);
  HeartbeatMonitor worker_monitor(worker_transport, kLongTimeout, record_termination);
  auto worker_result =
      std::async(std::launch::async, [&] { return worker_monitor.shut_down(2, "invalid input"); });
  while (!root_monitor.get_failure()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_EQ(root_monitor.get_failure()->get_exit_status(), 2);
  EXPECT_STREQ(root_monitor.get_failure()->what(), "on rank 1: invalid input");
  EXPECT_FALSE(root_monitor.shut_down(3, ""));
  EXPECT_FALSE(worker_result.get());
  EXPECT_EQ(termination_status, 3);
}

TEST_F(HeartbeatMonitorTest, RootTimeoutCallsTerminationHandler) {
  HeartbeatMonitor worker_monitor(worker_transport, std::chrono::seconds(1), record_termination);
  EXPECT_FALSE(worker_monitor.shut_down(0, ""));
  EXPECT_EQ(termination_status, 1);
  EXPECT_THAT(worker_monitor.get_failure().value().what(),
              testing::HasSubstr("no heartbeat from rank 0 for 1 s"));
}

TEST(SingleProcessCommunicator, CollectivesAreIdentities) {
  SingleProcessCommunicator communicator;
  std::array values{1.0, 2.0};
  communicator.all_reduce(values);
  EXPECT_THAT(values, testing::ElementsAre(1.0, 2.0));
  EXPECT_EQ(communicator.broadcast("text"), "text");
  EXPECT_THAT(communicator.all_gather_on_node(7), testing::ElementsAre(7));
  EXPECT_TRUE(communicator.is_root_rank());
}

}  // namespace
}  // namespace denoise::distributed
