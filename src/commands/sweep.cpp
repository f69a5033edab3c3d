#include "commands/sweep.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>
#include <fstream>
#include <mutex>
#include <nlohmann/json.hpp>
#include <string>

#include "checkpoint/run_directory.h"
#include "commands/report.h"
#include "commands/sweep_directory.h"
#include "commands/sweep_inputs.h"
#include "config/load.h"
#include "config/yaml_writer.h"
#include "core/error.h"
#include "platform/file_lock.h"
#include "platform/files.h"
#include "platform/progress_bar.h"
#include "platform/subprocess.h"
#include "report/run_summary.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;
using report::SweepRow;

/// Receives a description of the running subprocess, several times per second.
using TrialProgressCallback = std::function<void(const std::string&)>;

/// Returns the last error message in a subprocess's log; empty if there is none.
std::string read_last_error(const fs::path& log_path) {
  constexpr std::string_view kPrefix = "error: ";
  std::ifstream log(log_path);
  std::string message;
  for (std::string line; std::getline(log, line);) {
    if (line.starts_with(kPrefix)) message = line.substr(kPrefix.size());
  }
  return message;
}

/// Records a subprocess's nonzero result of platform::run_subprocess() in `row`.
void record_trial_failure(int exit_status, const fs::path& log_path, SweepRow& row) {
  constexpr int kInputErrorStatus = 2;
  constexpr int kMemoryErrorStatus = 3;
  // Invalid data, paths or devices affect every batch size, so they abort the sweep.
  if (exit_status == kInputErrorStatus) throw InputError("{}", read_last_error(log_path));
  if (exit_status == -SIGKILL) {
    row.status = "killed";
    row.error_message = "SIGKILL, probably from the out-of-memory killer";
    return;
  }
  row.status = exit_status == kMemoryErrorStatus ? "does not fit" : "failed";
  row.error_message = exit_status < 0 ? strsignal(-exit_status) : read_last_error(log_path);
  if (row.error_message.empty()) row.error_message = fmt::format("exit status {}", exit_status);
}

/// The benchmark and the optional training run for one batch size.
class SweepTrial {
 public:
  /// Throws InputError if `batch_size` or `options.epoch_count` is out of range.
  SweepTrial(config::Settings settings, const SweepOptions& options, const SweepInputs& inputs,
             int batch_size)
      : options_(options),
        inputs_(inputs),
        batch_size_(batch_size),
        settings_(std::move(settings)) {
    const fs::path sweep_directory = settings_.output_directory / kSweepDirectory;
    directory_ = get_trial_directory(sweep_directory, batch_size);
    config::apply_override(settings_, fmt::format("train.batch_size={}", batch_size));
    if (options.epoch_count) {
      config::apply_override(settings_, fmt::format("train.epochs={}", *options.epoch_count));
    }
    settings_.bench = inputs.bench_settings;
    settings_.output_directory = get_trial_run_directory(sweep_directory, batch_size);
    // This text is a stored format: changing it invalidates the results of existing sweeps.
    config_header_ =
        fmt::format("# steps timed: {}; trained: {}\n",
                    options.step_count ? std::to_string(*options.step_count) : "default",
                    options.epoch_count.has_value());
  }

  /// Returns the result of a previous trial with the same settings and data.
  [[nodiscard]] std::optional<SweepRow> find_saved_result() const {
    if (!fs::exists(directory_ / kTrialResultFile) ||
        !platform::read_file(get_config_path()).starts_with(config_header_) ||
        !list_effective_changes(config::load_settings(get_config_path()), settings_).empty()) {
      return std::nullopt;
    }
    std::optional<SweepRow> row = read_trial_result(directory_);
    const bool has_trained = options_.epoch_count && row && row->error_message.empty();
    if (has_trained && !is_run_reusable(settings_, inputs_)) return std::nullopt;
    return row;
  }

  [[nodiscard]] SweepRow run_trial(StopController& stop_controller,
                                   const TrialProgressCallback& on_progress) const {
    const platform::FileLock lock(checkpoint::create_output_directory(directory_) / "trial.lock");
    fs::remove(directory_ / kTrialResultFile);
    platform::write_file_atomically(get_config_path(), config_header_ + config::to_yaml(settings_));
    SweepRow row;
    row.batch_size = batch_size_;
    const auto try_run_command = [&](const std::string& command,
                                     std::vector<std::string> arguments) {
      const int exit_status =
          run_command(command, std::move(arguments), stop_controller, on_progress);
      if (exit_status != 0) record_trial_failure(exit_status, get_log_path(command), row);
      return exit_status == 0;
    };

    std::vector<std::string> bench_arguments{"--json"};
    if (options_.step_count) {
      bench_arguments.push_back(fmt::format("--steps={}", *options_.step_count));
    }
    if (try_run_command("bench", std::move(bench_arguments))) {
      read_benchmark_result(row);
      if (options_.epoch_count) {
        archive_stale_run();
        if (!fs::exists(settings_.output_directory)) {
          platform::write_file_atomically(directory_ / kInitialConfigFile,
                                          config::to_yaml(settings_));
        }
        if (try_run_command("train", {})) row.val_psnr = read_final_psnr();
      }
    }
    platform::write_file_atomically(directory_ / kTrialResultFile,
                                    report::serialize_sweep_row(row));
    return row;
  }

 private:
  [[nodiscard]] fs::path get_config_path() const { return directory_ / "config.yaml"; }
  [[nodiscard]] fs::path get_log_path(const std::string& command) const {
    return directory_ / (command + ".log");
  }
  [[nodiscard]] fs::path get_stdout_path(const std::string& command) const {
    return directory_ / (command + ".out");
  }

  /// Runs `command` on this trial's config, and returns the result of platform::run_subprocess().
  int run_command(const std::string& command, std::vector<std::string> arguments,
                  StopController& stop_controller, const TrialProgressCallback& on_progress) const {
    spdlog::info("batch size {}: running {}, log file {}", batch_size_, command,
                 get_log_path(command).string());
    arguments.insert(arguments.begin(), {command, "--config", get_config_path().string()});
    const std::string description = fmt::format("{}, batch {}", command, batch_size_);
    const std::stop_token stop_token = stop_controller.get_token();
    int exit_status = 0;
    {
      // The timeout callback blocks until the subprocess has exited. Otherwise the exit of this
      // process would kill the subprocess before it saves its checkpoint.
      std::mutex subprocess_mutex;
      const StopScope stop_scope(stop_controller,
                                 [&] { const std::scoped_lock timeout_lock(subprocess_mutex); });
      const std::scoped_lock lock(subprocess_mutex);
      exit_status = platform::run_subprocess(std::move(arguments), get_stdout_path(command),
                                             get_log_path(command), stop_token,
                                             [&] { on_progress(description); });
    }
    // Ctrl-C can terminate the subprocess before the stop request arrives; that is not a failure.
    throw_if_cancelled(stop_token);
    return exit_status;
  }

  void read_benchmark_result(SweepRow& row) const {
    const auto result = nlohmann::json::parse(platform::read_file(get_stdout_path("bench")));
    row.predicted_peak_bytes = result.at("planned_peak_bytes").get<Bytes>();
    row.measured_peak_bytes = result.at("peak_bytes").get<Bytes>();
    row.slices_per_second = 1 / result.at("seconds_per_slice").get<double>();
  }

  /// Renames a run that cannot be reused, so that training restarts and no checkpoint is deleted.
  void archive_stale_run() const {
    if (!fs::exists(settings_.output_directory) || is_run_reusable(settings_, inputs_)) return;
    fs::path archive_directory;
    for (int index = 1; archive_directory.empty() || fs::exists(archive_directory); ++index) {
      archive_directory = directory_ / fmt::format("superseded-run-{}", index);
    }
    fs::rename(settings_.output_directory, archive_directory);
    spdlog::info(
        "batch size {}: the existing run has different settings or data, or no checkpoint; moved "
        "it to {}",
        batch_size_, archive_directory.string());
  }

  [[nodiscard]] std::optional<double> read_final_psnr() const {
    const auto history = report::read_metrics(settings_.output_directory);
    if (history.empty() || !std::isfinite(history.back().val_psnr)) return std::nullopt;
    return history.back().val_psnr;
  }

  SweepOptions options_;
  SweepInputs inputs_;
  int batch_size_;
  config::Settings settings_;
  fs::path directory_;
  std::string config_header_;
};

/// Writes the CSV, the charts and the report for all saved trials that match the arguments.
void write_sweep_summary(const config::Settings& settings, const SweepOptions& options,
                         const SweepInputs& inputs) {
  const fs::path sweep_directory = settings.output_directory / kSweepDirectory;
  std::vector<SweepRow> rows;
  for (const fs::path& entry : fs::directory_iterator(sweep_directory)) {
    const std::optional<SweepRow> result = read_trial_result(entry);
    if (!result) continue;
    if (auto row = SweepTrial(settings, options, inputs, result->batch_size).find_saved_result()) {
      rows.push_back(std::move(*row));
    }
  }
  std::ranges::sort(rows, {}, &SweepRow::batch_size);
  platform::write_file_atomically(sweep_directory / kSweepTableFile,
                                  report::format_sweep_csv(rows));
  platform::write_file_atomically(sweep_directory / "sweep.svg",
                                  report::render_svg(report::build_sweep_charts(rows)));
  try {
    write_report({sweep_directory});
  } catch (const std::exception& error) {
    spdlog::warn("cannot update the report in {}: {}", sweep_directory.string(), error.what());
  }
}

}  // namespace

std::vector<SweepRow> run_sweep(const config::Settings& settings, const SweepOptions& options,
                                StopController& stop_controller) {
  if (options.step_count && *options.step_count < 1) {
    throw InputError("--steps is {}, expected at least 1", *options.step_count);
  }
  const SweepInputs inputs = inspect_sweep_inputs(settings, options.epoch_count.has_value());
  std::vector<SweepTrial> trials;
  trials.reserve(options.batch_sizes.size());
  for (const int batch_size : options.batch_sizes) {
    trials.emplace_back(settings, options, inputs, batch_size);
  }

  std::vector<SweepRow> rows;
  platform::ProgressBar progress_bar("sweep", std::ssize(trials), "trials");
  const auto update_progress = [&](const std::string& description) {
    progress_bar.update(std::ssize(rows), description);
  };
  for (const SweepTrial& trial : trials) {
    // Failed trials are retried, because another process may have caused the failure.
    const std::optional<SweepRow> saved_row = trial.find_saved_result();
    const bool is_reusable = saved_row && saved_row->error_message.empty();
    rows.push_back(is_reusable ? *saved_row : trial.run_trial(stop_controller, update_progress));
    write_sweep_summary(settings, options, inputs);
  }
  spdlog::info("Wrote sweep.csv, sweep.svg and report.html to {}",
               (settings.output_directory / kSweepDirectory).string());
  return rows;
}

}  // namespace denoise::commands
