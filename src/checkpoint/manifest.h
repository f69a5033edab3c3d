#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"

// JSON serialization of checkpoint.json, metrics.jsonl and best.json.
namespace denoise::checkpoint {

/// `settings_json` must be a JSON object. Stores only the latest record of `progress.history`.
std::string format_manifest(const std::string& settings_json, const TrainProgress& progress);

/// Returns the format version that `manifest` declares, or 0 if it cannot be parsed.
int parse_format_version(const std::string& manifest);

/// Converts older formats to the current one. Throws InputError, which names the manifest in
/// `directory`, for invalid content.
Checkpoint parse_manifest(const std::string& manifest, const std::filesystem::path& directory);

/// Convert between epoch records and the content of metrics.jsonl.
std::string format_metrics(std::span<const EpochRecord> history);
std::vector<EpochRecord> parse_metrics(const std::string& lines);

/// Convert between a Score and the content of best.json. parse_score() throws InputError, which
/// names `path`.
std::string format_score(const Score& score);
Score parse_score(const std::string& text, const std::filesystem::path& path);

}  // namespace denoise::checkpoint
