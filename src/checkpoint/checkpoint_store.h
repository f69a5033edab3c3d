#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>

#include "checkpoint/checkpoint.h"

namespace denoise::checkpoint {

inline constexpr const char* kCheckpointsDirectory = "checkpoints";

/// The position of a checkpoint within its run.
struct CheckpointId {
  int epoch_count = 0;
  int64_t batch_count = 0;

  auto operator<=>(const CheckpointId&) const = default;
};

CheckpointId get_checkpoint_id(const Score& score);
CheckpointId get_checkpoint_id(const optim::TrainPosition& position);

/// An index of the checkpoints of one run. The directory is scanned once, so that the cost of a
/// save is independent of the number of checkpoints. Not thread-safe.
class CheckpointStore {
 public:
  using CorruptionCallback = std::function<void(const std::filesystem::path&)>;

  explicit CheckpointStore(std::filesystem::path directory);

  [[nodiscard]] const std::filesystem::path& get_directory() const { return directory_; }
  [[nodiscard]] std::filesystem::path get_path(CheckpointId id) const;
  [[nodiscard]] std::optional<CheckpointId> find_last_id() const;

  /// Applies find_best_epoch() to the candidate scores of `progress` whose checkpoints exist.
  [[nodiscard]] std::optional<Score> find_best_score(const TrainProgress& progress) const;

  /// Opens the newest checkpoint that matches its checksums. Each newer one is logged, passed to
  /// `on_corrupt` if that is set, and removed from the index.
  std::optional<Checkpoint> open_newest_checkpoint(const CorruptionCallback& on_corrupt = {});

  /// Indexes a checkpoint that has been written to get_path(id).
  void add_checkpoint(CheckpointId id);

  /// Deletes the checkpoints that `keep_count` (empty: all) does not retain once `pending_count`
  /// more have been added. Never deletes the newest checkpoint or the one for `best_score`.
  void prune_checkpoints(std::optional<int> keep_count, int pending_count,
                         const std::optional<Score>& best_score);

 private:
  void delete_checkpoint(CheckpointId id);

  std::filesystem::path directory_;
  std::set<CheckpointId> ids_;
  std::set<CheckpointId> mid_epoch_ids_;  // a subset of `ids_`
};

enum class CheckpointSelection : uint8_t { kBest, kLast };

/// Opens a checkpoint directory, or the best or last checkpoint of a run directory, and passes it
/// to `load_checkpoint`. Retries if a running trainer prunes it before `load_checkpoint` returns.
/// Modifies no file.
Checkpoint find_checkpoint(const std::filesystem::path& path, CheckpointSelection selection,
                           const std::function<void(const Checkpoint&)>& load_checkpoint = {});

}  // namespace denoise::checkpoint
