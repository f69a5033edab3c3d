#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/train_progress.h"
#include "core/extent.h"
#include "planner/plan_summary.h"

// report-data.json: the report's content that metrics.jsonl and config.yaml do not provide.
// All functions are thread-safe.
namespace denoise::report {

/// A validation slice in its stored orientation, quantized to 1 HU or to 1/4096 of the target's
/// range.
struct EncodedSlice {
  std::string label;  // "3 of 48"
  Extent extent;
  double offset = 0;  // displayed value = offset + scale * quantized value
  double scale = 1;
  std::string input_psnr;  // "29.10 dB"; empty if undefined
  std::string output_psnr;
  std::string input;  // results of encode_pixels(), for one channel or for three in sequence
  std::string output;
  std::string target;  // empty if there is none
};

/// The validation slices and the memory plan after one epoch.
struct Snapshot {
  int epoch = 0;
  std::string epoch_fingerprint;  // detects that `epoch` has been retrained
  std::string device_name;
  int64_t images_per_epoch = 0;
  Bytes budget_bytes = 0;
  std::vector<planner::MemoryItem> memory_items;  // empty for the autograd execution mode
  bool is_hounsfield = false;                     // implies that the slices are transposed
  std::vector<EncodedSlice> slices;
};

std::string compute_epoch_fingerprint(const checkpoint::EpochRecord& record);

/// Encodes `pixels` for web/viewer.js: rounds (pixel - offset) / scale to int16, delta-encodes with
/// a bias of 128, stores all low bytes before all high bytes, and applies zlib and Base64.
std::string encode_pixels(std::span<const float> pixels, double offset, double scale);

void write_snapshot(const std::filesystem::path& run_directory, const Snapshot& snapshot);

/// Returns nullopt if the file is missing or invalid, or its epoch does not match `history`.
std::optional<Snapshot> read_snapshot(const std::filesystem::path& run_directory,
                                      const std::vector<checkpoint::EpochRecord>& history);

}  // namespace denoise::report
