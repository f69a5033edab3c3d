#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/bytes.h"
#include "report/chart.h"

// The results of a batch size sweep as text, CSV, JSON and charts. All functions are thread-safe.
namespace denoise::report {

/// The result for one batch size. A failed trial keeps the measurements that precede its failure.
struct SweepRow {
  int batch_size = 0;
  std::string status = "ok";  // or "does not fit", "killed", "failed"
  std::optional<Bytes> predicted_peak_bytes;
  std::optional<Bytes> measured_peak_bytes;
  std::optional<double> slices_per_second;
  std::optional<double> val_psnr;  // dB
  std::string error_message;       // empty on success
};

/// Returns the human-readable cells of a table: the header row, then one row per element of `rows`.
std::vector<std::vector<std::string>> format_sweep_cells(const std::vector<SweepRow>& rows);

std::string format_sweep_table(const std::vector<SweepRow>& rows);
std::string format_sweep_csv(const std::vector<SweepRow>& rows);
std::string format_sweep_json(const std::vector<SweepRow>& rows);

/// Plots peak memory, throughput and PSNR against the batch size. `rows` must be sorted by batch
/// size.
std::vector<Chart> build_sweep_charts(const std::vector<SweepRow>& rows);

/// Returns a JSON object whose keys are the CSV's columns. A missing measurement is null.
std::string serialize_sweep_row(const SweepRow& row);
SweepRow parse_sweep_row(const std::string& json_text);

}  // namespace denoise::report
