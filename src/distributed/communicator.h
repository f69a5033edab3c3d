#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace denoise::distributed {

/// The position of this process among the processes (ranks) that train one model.
struct RankInfo {
  int rank = 0;
  int rank_count = 1;
  int node_id = 0;     // the lowest rank on this host
  int local_rank = 0;  // index among the ranks on this host
};

/// The cumulative payload that this rank has passed to collectives.
struct TrafficStatistics {
  int64_t message_count = 0;
  int64_t payload_bytes = 0;
};

/// An error or a heartbeat timeout on another rank.
class RankFailure : public std::runtime_error {
 public:
  RankFailure(int exit_status, const std::string& message)
      : std::runtime_error(message), exit_status_(exit_status) {}

  [[nodiscard]] int get_exit_status() const { return exit_status_; }

 private:
  int exit_status_;
};

enum class Collective : uint8_t { kAllReduceFloat, kAllReduceDouble, kBroadcast, kAllGather };

/// Collective communication among ranks.
///
/// Every rank must call the same collectives in the same order, from one thread. A collective
/// blocks until it completes, and throws RankFailure if another rank fails in the meantime.
class Communicator {
 public:
  Communicator() = default;
  virtual ~Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  /// Thread-safe, as are the three accessors derived from it.
  [[nodiscard]] virtual RankInfo get_rank_info() const = 0;
  [[nodiscard]] int get_rank() const { return get_rank_info().rank; }
  [[nodiscard]] int get_rank_count() const { return get_rank_info().rank_count; }

  /// Rank 0 writes the run directory and the log, and decides when the job ends.
  [[nodiscard]] bool is_root_rank() const { return get_rank() == 0; }

  /// On the root rank, returns the first failure of another rank. Thread-safe.
  [[nodiscard]] virtual std::optional<RankFailure> get_failure() const { return std::nullopt; }

  [[nodiscard]] virtual TrafficStatistics get_traffic() const { return {}; }

  /// Sums `values` over all ranks, in place. The result is bitwise identical on every rank.
  void all_reduce(std::span<float> values);
  void all_reduce(std::span<double> values);

  /// Returns the root rank's argument.
  std::string broadcast(std::string text);
  double broadcast(double value);

  /// Returns the `local_value` of every rank, in rank order.
  template <typename Value>
    requires std::is_trivially_copyable_v<Value>
  std::vector<Value> all_gather(const Value& local_value) {
    std::vector<Value> values(get_rank_count(), local_value);
    run_collective(Collective::kAllGather, std::as_writable_bytes(std::span(values)));
    return values;
  }

  /// Returns the `local_value` of every rank on this host, including this rank, in rank order.
  template <typename Value>
  std::vector<Value> all_gather_on_node(const Value& local_value) {
    const int node_id = get_rank_info().node_id;
    const std::vector<int> node_ids = all_gather(node_id);
    const std::vector<Value> values = all_gather(local_value);
    std::vector<Value> node_values;
    for (size_t rank = 0; rank < values.size(); ++rank) {
      if (node_ids[rank] == node_id) node_values.push_back(values[rank]);
    }
    return node_values;
  }

  /// A collective that throws InputError, naming `name`, on each rank whose `value` differs from
  /// the root rank's.
  void check_equal_across_ranks(std::string_view name, const std::string& value);

 protected:
  /// Runs one collective in place. For kAllGather, `buffer` has one equally sized element per
  /// rank, and the element of this rank is initialized.
  virtual void run_collective(Collective collective, std::span<std::byte> buffer) = 0;
};

/// The communicator of a job with one rank. Its collectives leave their arguments unchanged.
class SingleProcessCommunicator final : public Communicator {
 public:
  [[nodiscard]] RankInfo get_rank_info() const override { return {}; }

 private:
  void run_collective(Collective /*collective*/, std::span<std::byte> /*buffer*/) override {}
};

}  // namespace denoise::distributed
