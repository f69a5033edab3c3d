#include "checkpoint/manifest.h"

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <sstream>
#include <type_traits>

#include "checkpoint/json_string.h"

namespace denoise::checkpoint {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kSelectionVersionKey = "selection_version";
constexpr const char* kHistoryKey = "history";

// Each visit_fields() overload serves both encoding and decoding. The keys are part of the format:
// never rename one, and give a new one a default that preserves the meaning of older checkpoints.

void visit_fields(optim::TrainPosition& position, auto& visit) {
  visit("epochs", position.epoch_count);
  visit("batches", position.batch_count);
  visit("steps", position.step_count);
  visit("seconds", position.elapsed_seconds);
}

/// `startup_step_offset` is stored as the boolean `eases_in`; see format_manifest().
void visit_fields(optim::SchedulerState& state, auto& visit) {
  visit("warmth", state.warmup_factor);
  visit("decay", state.decay_factor);
  visit("switched", state.has_switched_to_sgd);
  visit("untrained_statistics", state.has_untrained_statistics);
}

void visit_fields(optim::ImageStatistics& statistics, auto& visit) {
  visit("mean", statistics.mean);
  visit("spread", statistics.stddev);
  visit("error", statistics.rms_error);
}

void visit_fields(TrainingDomain& domain, auto& visit) {
  visit("source", domain.source);
  visit("units", domain.units);
  visit("minimum", domain.minimum);
  visit("low", domain.low_percentile);
  visit("high", domain.high_percentile);
  visit("maximum", domain.maximum);
  visit("min_noise", domain.min_noise_stddev);
  visit("max_noise", domain.max_noise_stddev);
  visit("is_medical_ct", domain.is_medical_ct);
}

void visit_fields(ParentCheckpoint& parent, auto& visit) {
  visit("checkpoint", parent.directory);
  visit("weights_checksum", parent.weights_checksum);
  visit("epochs", parent.epoch_count);
}

void visit_fields(Score& score, auto& visit) {
  visit("epochs", score.epoch_count);
  visit("batches", score.batch_count);
  visit("is_initial", score.is_initial);
  visit("val_psnr", score.val_psnr);
  visit("val_ssim", score.val_ssim);
  visit("input_psnr", score.input_psnr);
}

void visit_fields(EpochRecord& record, auto& visit) {
  visit("epoch", record.epoch);
  visit("steps", record.step_count);
  visit("optimizer", record.hyperparameters.optimizer);
  visit("lr", record.hyperparameters.learning_rate);
  visit("train_loss", record.train_loss);
  visit("val_psnr", record.val_psnr);
  visit("val_ssim", record.val_ssim);
  visit("input_psnr", record.input_psnr);
  visit("seconds", record.duration_seconds);
  visit("data_wait_seconds", record.data_wait_seconds);
  visit("peak_bytes", record.peak_bytes);
  visit("planned_peak_bytes", record.planned_peak_bytes);
}

void visit_fields(TrainProgress& progress, auto& visit) {
  visit("position", progress.position);
  visit("schedule", progress.scheduler_state);
  visit("statistics", progress.statistics);
  visit("domain", progress.domain);
  visit("data_fingerprint", progress.data_fingerprint);
  visit("data_values", progress.value_range);
  visit("imported_checksum", progress.imported_checksum);
  visit("parent", progress.parent);
  visit("current", progress.current_epoch);
  visit("initial", progress.initial_score);
  visit("best", progress.best_score);
  visit("slices_recorded_for", progress.hashed_data_fingerprint);
  visit("training_slices", progress.slice_fingerprints);
}

template <typename T>
concept Optional = requires(T value) { value.has_value(); };

template <typename T>
concept Sequence = requires(T value) { value.begin(); };

template <typename T>
Json encode_value(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (std::is_convertible_v<T, std::string>) {
    return encode_string(value);
  } else if constexpr (std::is_same_v<T, optim::OptimizerType>) {
    return optim::to_string(value);
  } else if constexpr (Optional<T>) {
    return value ? encode_value(*value) : Json();
  } else if constexpr (Sequence<T>) {
    Json array = Json::array();
    for (const auto& element : value) array.push_back(encode_value(element));
    return array;
  } else {
    Json object;
    const auto encode_field = [&object](const char* key, const auto& field) {
      object[key] = encode_value(field);
    };
    visit_fields(const_cast<T&>(value), encode_field);  // `encode_field` does not modify `value`
    return object;
  }
}

template <typename T>
void decode_value(const Json& json, T& value) {
  if constexpr (std::is_same_v<T, double>) {
    value = json.is_null() ? std::numeric_limits<double>::quiet_NaN() : json.get<double>();
  } else if constexpr (std::is_arithmetic_v<T>) {
    value = json.get<T>();
  } else if constexpr (std::is_convertible_v<T, std::string>) {
    value = decode_string(json);
  } else if constexpr (std::is_same_v<T, optim::OptimizerType>) {
    value = json == optim::to_string(T::kAdam) ? T::kAdam : T::kSgd;
  } else if constexpr (Optional<T>) {
    if (!json.is_null()) decode_value(json, value.emplace());
  } else if constexpr (Sequence<T>) {
    for (const Json& element : json) decode_value(element, value.emplace_back());
  } else {
    const auto decode_field = [&json](const char* key, auto& field) {
      if (json.contains(key)) decode_value(json.at(key), field);
    };
    visit_fields(value, decode_field);
  }
}

/// Format 1 has no score for a branch's starting checkpoint. The parent's score is valid if the
/// validation data is unchanged, in which case the next epoch has the same `input_psnr`.
void recover_initial_score(TrainProgress& progress) {
  constexpr double kPsnrTolerance = 1e-4;  // dB; allows for rounding on another processor
  const int inherited_epoch_count = progress.parent ? progress.parent->epoch_count : 0;
  if (inherited_epoch_count == 0 || std::ssize(progress.history) <= inherited_epoch_count) return;
  const EpochRecord& parent_record = progress.history[inherited_epoch_count - 1];
  const EpochRecord& branch_record = progress.history[inherited_epoch_count];
  if (std::abs(parent_record.input_psnr - branch_record.input_psnr) < kPsnrTolerance) {
    progress.initial_score = parent_record.get_score();
    progress.initial_score->is_initial = true;
  }
}

/// Sets the fields that older manifests lack, so that no other code depends on the format version.
void migrate_progress(const Json& manifest, TrainProgress& progress) {
  progress.selection_version = manifest.value(kSelectionVersionKey, data::SelectionVersion::kV1);
  if (!manifest.value("schedule", Json::object()).value("eases_in", false)) {
    progress.scheduler_state.startup_step_offset = optim::kStartupStepCount;
  }
  if (progress.value_range.empty()) progress.value_range = "0..1";
  if (progress.domain.units.empty()) {
    const bool is_paired = !manifest.at("settings").value("data.inputs", Json()).is_null();
    progress.domain = estimate_domain(is_paired, progress);
  }
  if (manifest.at("format") == 1) recover_initial_score(progress);
}

}  // namespace

std::string format_manifest(const std::string& settings_json, const TrainProgress& progress) {
  Json manifest{{"format", kFormatVersion}, {"settings", Json::parse(settings_json)}};
  manifest[kSelectionVersionKey] = progress.selection_version;
  manifest.update(encode_value(progress));
  manifest["schedule"]["eases_in"] = progress.scheduler_state.startup_step_offset == 0;
  manifest[kHistoryKey] =
      encode_value(std::span(progress.history).last(progress.history.empty() ? 0 : 1));
  return manifest.dump(1) + "\n";
}

int parse_format_version(const std::string& manifest) {
  const Json json = Json::parse(manifest, nullptr, /*allow_exceptions=*/false);
  return json.contains("format") && json["format"].is_number() ? json["format"].get<int>() : 0;
}

Checkpoint parse_manifest(const std::string& manifest, const std::filesystem::path& directory) {
  try {
    const Json json = Json::parse(manifest);
    Checkpoint checkpoint{directory, json.at("settings").dump(), {}};
    decode_value(json, checkpoint.progress);
    decode_value(json.at(kHistoryKey), checkpoint.progress.history);
    migrate_progress(json, checkpoint.progress);
    return checkpoint;
  } catch (const std::exception& error) {
    throw InputError("{}: invalid manifest: {}", (directory / kManifestFile).string(),
                     error.what());
  }
}

std::string format_metrics(std::span<const EpochRecord> history) {
  std::string lines;
  for (const EpochRecord& record : history) lines += encode_value(record).dump() + "\n";
  return lines;
}

std::vector<EpochRecord> parse_metrics(const std::string& lines) {
  std::vector<EpochRecord> history;
  std::istringstream stream(lines);
  for (Json line; (stream >> std::ws).good();) {
    stream >> line;
    decode_value(line, history.emplace_back());
  }
  return history;
}

std::string format_score(const Score& score) { return encode_value(score).dump() + "\n"; }

Score parse_score(const std::string& text, const std::filesystem::path& path) {
  try {
    Score score;
    decode_value(Json::parse(text), score);
    return score;
  } catch (const Json::exception& error) {
    throw InputError("{} is corrupt: {}; repeat the run's training command to regenerate it",
                     path.string(), error.what());
  }
}

}  // namespace denoise::checkpoint
