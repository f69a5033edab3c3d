// Built as a separate module that is loaded only under a launcher. Linking MPI directly can add
// 0.5 s to every start, and installs a SIGHUP handler.

#include <mpi.h>

#include <array>
#include <list>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "distributed/transport.h"

namespace denoise::distributed {
namespace {

constexpr int kMessageTag = 0;

void check_mpi_status(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> error_text{};
  int text_length = 0;
  MPI_Error_string(status, error_text.data(), &text_length);
  throw std::runtime_error("MPI error: " + std::string(error_text.data(), text_length));
}

class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    int thread_level = 0;
    check_mpi_status(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_level));
    if (thread_level < MPI_THREAD_SERIALIZED) {
      throw std::runtime_error("MPI provides thread level " + std::to_string(thread_level) +
                               ", expected at least MPI_THREAD_SERIALIZED");
    }
    check_mpi_status(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    check_mpi_status(MPI_Comm_rank(MPI_COMM_WORLD, &rank_info_.rank));
    check_mpi_status(MPI_Comm_size(MPI_COMM_WORLD, &rank_info_.rank_count));

    MPI_Comm node_communicator = MPI_COMM_NULL;
    check_mpi_status(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL,
                                         &node_communicator));
    check_mpi_status(MPI_Comm_rank(node_communicator, &rank_info_.local_rank));
    check_mpi_status(MPI_Allreduce(&rank_info_.rank, &rank_info_.node_id, 1, MPI_INT, MPI_MIN,
                                   node_communicator));
    check_mpi_status(MPI_Comm_free(&node_communicator));
  }

  [[nodiscard]] RankInfo get_rank_info() const override { return rank_info_; }

  void start_collective(Collective collective, std::span<std::byte> buffer) override {
    const std::scoped_lock lock(mutex_);
    const auto buffer_bytes = static_cast<int>(buffer.size());
    const auto start_all_reduce = [&](MPI_Datatype datatype, int element_bytes) {
      check_mpi_status(MPI_Iallreduce(MPI_IN_PLACE, buffer.data(), buffer_bytes / element_bytes,
                                      datatype, MPI_SUM, MPI_COMM_WORLD, &collective_request_));
    };
    switch (collective) {
      case Collective::kAllReduceFloat:
        return start_all_reduce(MPI_FLOAT, sizeof(float));
      case Collective::kAllReduceDouble:
        return start_all_reduce(MPI_DOUBLE, sizeof(double));
      case Collective::kBroadcast:
        return check_mpi_status(MPI_Ibcast(buffer.data(), buffer_bytes, MPI_BYTE, 0, MPI_COMM_WORLD,
                                           &collective_request_));
      case Collective::kAllGather:
        return check_mpi_status(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, buffer.data(),
                                               buffer_bytes / rank_info_.rank_count, MPI_BYTE,
                                               MPI_COMM_WORLD, &collective_request_));
    }
  }

  bool poll_collective() override {
    const std::scoped_lock lock(mutex_);
    int is_complete = 0;
    check_mpi_status(MPI_Test(&collective_request_, &is_complete, MPI_STATUS_IGNORE));
    return is_complete != 0;
  }

  // Point-to-point errors are ignored; the heartbeat timeout reports an unreachable rank.

  void send_message(int destination_rank, std::string payload) override {
    const std::scoped_lock lock(mutex_);
    PendingSend& send = pending_sends_.emplace_back(PendingSend{std::move(payload)});
    MPI_Isend(send.payload.data(), static_cast<int>(send.payload.size()), MPI_BYTE,
              destination_rank, kMessageTag, MPI_COMM_WORLD, &send.request);
  }

  bool poll_sends() override {
    const std::scoped_lock lock(mutex_);
    pending_sends_.remove_if([](PendingSend& send) {
      int is_complete = 0;
      return MPI_Test(&send.request, &is_complete, MPI_STATUS_IGNORE) != MPI_SUCCESS ||
             is_complete != 0;
    });
    return pending_sends_.empty();
  }

  std::optional<Message> try_receive_message() override {
    const std::scoped_lock lock(mutex_);
    int has_message = 0;
    MPI_Status probe_status{};
    MPI_Iprobe(MPI_ANY_SOURCE, kMessageTag, MPI_COMM_WORLD, &has_message, &probe_status);
    if (has_message == 0) return std::nullopt;
    int payload_bytes = 0;
    MPI_Get_count(&probe_status, MPI_BYTE, &payload_bytes);
    Message message{probe_status.MPI_SOURCE, std::string(payload_bytes, '\0')};
    const int status =
        MPI_Recv(message.payload.data(), payload_bytes, MPI_BYTE, message.source_rank, kMessageTag,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return status == MPI_SUCCESS ? std::optional(message) : std::nullopt;
  }

  void finalize() override { MPI_Finalize(); }

 private:
  struct PendingSend {
    std::string payload;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  RankInfo rank_info_;
  std::mutex mutex_;
  MPI_Request collective_request_ = MPI_REQUEST_NULL;
  std::list<PendingSend> pending_sends_;  // a list, because MPI keeps pointers to the payloads
};

}  // namespace
}  // namespace denoise::distributed

denoise::distributed::Transport* denoise_create_mpi_transport() {
  return new denoise::distributed::MpiTransport;
}
