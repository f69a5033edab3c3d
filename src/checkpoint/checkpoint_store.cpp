#include "checkpoint/checkpoint_store.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "checkpoint/best_epoch.h"
#include "platform/files.h"

namespace denoise::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEpochPrefix = "epoch-";
constexpr std::string_view kBatchInfix = "-batch-";

bool is_mid_epoch(CheckpointId id) { return id.epoch_count == 0 || id.batch_count > 0; }

std::string format_checkpoint_name(CheckpointId id) {
  const std::string epoch_name = fmt::format("{}{:04}", kEpochPrefix, id.epoch_count);
  return is_mid_epoch(id) ? fmt::format("{}{}{:06}", epoch_name, kBatchInfix, id.batch_count)
                          : epoch_name;
}

/// Returns nullopt for a `name` that format_checkpoint_name() cannot return, such as
/// epoch-0003.bak.
std::optional<CheckpointId> parse_checkpoint_name(const std::string& name) {
  if (!name.starts_with(kEpochPrefix)) return std::nullopt;
  CheckpointId id;
  const auto parse_count = [&name](size_t offset, auto& count) {
    std::from_chars(name.data() + offset, name.data() + name.size(), count);
  };
  parse_count(kEpochPrefix.size(), id.epoch_count);
  if (const size_t infix_offset = name.find(kBatchInfix); infix_offset != std::string::npos) {
    parse_count(infix_offset + kBatchInfix.size(), id.batch_count);
  }
  return name == format_checkpoint_name(id) ? std::optional(id) : std::nullopt;
}

/// A checkpoint was deleted after it had been listed.
class PrunedCheckpointError : public InputError {
 public:
  explicit PrunedCheckpointError(const fs::path& directory)
      : InputError("{} was removed while it was being read; increase the run's `checkpoint.keep`",
                   directory.string()) {}
};

/// Converts an error of `read_checkpoint` to PrunedCheckpointError if `directory` no longer exists.
template <typename Function>
Checkpoint read_unless_pruned(const fs::path& directory, const Function& read_checkpoint) {
  try {
    return read_checkpoint();
  } catch (const std::exception&) {
    if (fs::exists(fs::symlink_status(directory))) throw;
    throw PrunedCheckpointError(directory);
  }
}

/// `directory` is a run directory or its checkpoints directory.
Checkpoint select_checkpoint(const fs::path& directory, CheckpointSelection selection,
                             const std::function<void(const Checkpoint&)>& load_checkpoint) {
  const fs::path subdirectory = directory / kCheckpointsDirectory;
  CheckpointStore store(fs::exists(subdirectory) ? subdirectory : directory);
  const auto newest_checkpoint = store.open_newest_checkpoint();
  if (!newest_checkpoint) throw InputError("{} contains no checkpoint", directory.string());
  const auto best_score = selection == CheckpointSelection::kBest
                              ? store.find_best_score(newest_checkpoint->progress)
                              : std::nullopt;
  const fs::path selected_path =
      best_score ? store.get_path(get_checkpoint_id(*best_score)) : newest_checkpoint->directory;
  return read_unless_pruned(selected_path, [&] {
    Checkpoint checkpoint = selected_path == newest_checkpoint->directory
                                ? *newest_checkpoint
                                : open_checkpoint(selected_path);
    if (best_score) checkpoint.score = best_score;
    checkpoint.is_named_directly = false;
    if (load_checkpoint) load_checkpoint(checkpoint);
    return checkpoint;
  });
}

}  // namespace

CheckpointId get_checkpoint_id(const Score& score) {
  return {score.epoch_count, score.batch_count};
}

CheckpointId get_checkpoint_id(const optim::TrainPosition& position) {
  return {position.epoch_count, position.batch_count};
}

CheckpointStore::CheckpointStore(fs::path directory) : directory_(std::move(directory)) {
  if (!fs::is_directory(directory_)) return;
  for (const fs::path& entry : fs::directory_iterator(directory_)) {
    if (const auto id = parse_checkpoint_name(entry.filename())) add_checkpoint(*id);
  }
}

fs::path CheckpointStore::get_path(CheckpointId id) const {
  return directory_ / format_checkpoint_name(id);
}

std::optional<CheckpointId> CheckpointStore::find_last_id() const {
  return ids_.empty() ? std::nullopt : std::optional(*ids_.rbegin());
}

std::optional<Score> CheckpointStore::find_best_score(const TrainProgress& progress) const {
  std::vector<Score> scores = list_candidate_scores(progress);
  std::erase_if(scores,
                [this](const Score& score) { return !ids_.contains(get_checkpoint_id(score)); });
  return find_best_epoch(scores);
}

std::optional<Checkpoint> CheckpointStore::open_newest_checkpoint(
    const CorruptionCallback& on_corrupt) {
  while (const auto id = find_last_id()) {
    const fs::path path = get_path(*id);
    try {
      return read_unless_pruned(path, [&path] { return open_checkpoint(path); });
    } catch (const CorruptCheckpointError& error) {
      spdlog::warn("skipping a corrupt checkpoint: {}", error.what());
      if (on_corrupt) on_corrupt(path);
      ids_.erase(*id);
      mid_epoch_ids_.erase(*id);
    }
  }
  return std::nullopt;
}

void CheckpointStore::add_checkpoint(CheckpointId id) {
  ids_.insert(id);
  if (is_mid_epoch(id)) mid_epoch_ids_.insert(id);
}

void CheckpointStore::prune_checkpoints(std::optional<int> keep_count, int pending_count,
                                        const std::optional<Score>& best_score) {
  const auto prune_ids = [&](const std::set<CheckpointId>& candidate_ids, int newest_count) {
    const int retained_count = std::max(newest_count - pending_count, 1);
    if (std::ssize(ids_) <= retained_count) return;
    const CheckpointId oldest_retained_id = *std::prev(ids_.end(), retained_count);
    const std::vector<CheckpointId> expired_ids(candidate_ids.begin(),
                                                candidate_ids.lower_bound(oldest_retained_id));
    for (const CheckpointId& id : expired_ids) {
      if (!best_score || id != get_checkpoint_id(*best_score)) delete_checkpoint(id);
    }
  };
  // An older mid-epoch checkpoint is only a fallback for a corrupt newest one.
  prune_ids(mid_epoch_ids_, 2);
  if (keep_count) prune_ids(ids_, *keep_count);
}

void CheckpointStore::delete_checkpoint(CheckpointId id) {
  // Renamed first, so that a kill cannot leave a partial checkpoint under a valid name; the
  // destructor of `atomic_path` deletes it. The rename fails if the user has deleted the
  // checkpoint, and can fail on a full disk.
  const fs::path path = get_path(id);
  const platform::AtomicPath atomic_path(path);
  std::error_code error;
  fs::rename(path, atomic_path.get_temporary_path(), error);
  if (error) fs::remove_all(path);
  ids_.erase(id);
  mid_epoch_ids_.erase(id);
}

Checkpoint find_checkpoint(const fs::path& path, CheckpointSelection selection,
                           const std::function<void(const Checkpoint&)>& load_checkpoint) {
  if (fs::is_regular_file(path) && (path.filename() == "best" || path.filename() == "last")) {
    return find_checkpoint(
        fs::absolute(path).parent_path(),
        path.filename() == "best" ? CheckpointSelection::kBest : CheckpointSelection::kLast,
        load_checkpoint);
  }
  if (!fs::is_directory(path)) {
    throw InputError("{} is not a directory; expected a checkpoint directory or a run directory",
                     path.string());
  }
  const fs::path directory = fs::canonical(path);
  if (fs::exists(directory / kManifestFile) || parse_checkpoint_name(directory.filename())) {
    return read_unless_pruned(directory, [&] {
      Checkpoint checkpoint = open_checkpoint(directory);
      if (load_checkpoint) load_checkpoint(checkpoint);
      return checkpoint;
    });
  }
  constexpr int kMaxAttemptCount = 100;
  for (int attempt_count = 1;; ++attempt_count) {
    try {
      return select_checkpoint(directory, selection, load_checkpoint);
    } catch (const PrunedCheckpointError&) {
      if (attempt_count == kMaxAttemptCount) throw;
    }
  }
}

}  // namespace denoise::checkpoint
