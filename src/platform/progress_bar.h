#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace denoise::platform {

/// The ANSI sequence that erases the current terminal line.
inline constexpr const char* kClearLine = "\r\x1b[K";

/// Whether stderr is a terminal that supports kClearLine.
bool is_stderr_terminal();

/// Formats a duration as "42 s", "3 min 05 s" or "2 h 07 min".
std::string format_duration(double duration_seconds);

/// Reports progress, throughput and remaining time: as a bar if stderr is a terminal, otherwise as
/// a log line every 30 s. Not thread-safe.
class ProgressBar {
 public:
  /// `unit` is a plural noun such as "slices". `initial_count` items were completed before a
  /// resume and are excluded from the throughput.
  ProgressBar(std::string label, int64_t total_count, std::string unit, int64_t initial_count = 0);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// Output is rate-limited, so update() can be called for every item. `suffix` is appended to the
  /// line.
  void update(int64_t completed_count, const std::string& suffix = {});

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  std::string unit_;
  int64_t total_count_;
  int64_t initial_count_;
  bool is_terminal_ = is_stderr_terminal();
  Clock::time_point start_time_ = Clock::now();
  Clock::time_point last_output_time_ = start_time_;
};

}  // namespace denoise::platform
