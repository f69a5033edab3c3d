#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "distributed/communicator.h"

namespace denoise::distributed {

/// A point-to-point message.
struct Message {
  int source_rank = 0;
  std::string payload;
};

/// The subset of MPI that this library uses. All methods are thread-safe, and only finalize()
/// blocks on other ranks.
class Transport {
 public:
  virtual ~Transport() = default;

  [[nodiscard]] virtual RankInfo get_rank_info() const = 0;

  /// Starts an in-place collective; at most one may be pending. `buffer` must remain valid until
  /// poll_collective() returns true.
  virtual void start_collective(Collective collective, std::span<std::byte> buffer) = 0;

  /// Returns whether the pending collective has completed.
  virtual bool poll_collective() = 0;

  /// Messages from one rank arrive in order. A message to a terminated rank is dropped.
  virtual void send_message(int destination_rank, std::string payload) = 0;

  /// Frees the buffers of completed sends and returns whether all sends have completed.
  virtual bool poll_sends() = 0;

  virtual std::optional<Message> try_receive_message() = 0;

  /// Must be called on every rank, with no operation pending.
  virtual void finalize() = 0;
};

}  // namespace denoise::distributed

/// The entry point of the MPI module. Initializes MPI; the caller owns the result.
extern "C" denoise::distributed::Transport* denoise_create_mpi_transport();
