#include "platform/progress_bar.h"

#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace denoise::platform {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval{100};
constexpr std::chrono::milliseconds kLogInterval{30'000};
constexpr int64_t kBarWidth = 16;  // in characters

size_t query_terminal_width() {
  constexpr size_t kDefaultWidth = 80;
  winsize window_size{};
  const bool has_width =
      ::ioctl(STDERR_FILENO, TIOCGWINSZ, &window_size) == 0 && window_size.ws_col > 0;
  return has_width ? window_size.ws_col : kDefaultWidth;
}

}  // namespace

bool is_stderr_terminal() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the program never modifies its environment
  const char* terminal_type = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) == 1 &&
         (terminal_type == nullptr || std::string_view(terminal_type) != "dumb");
}

std::string format_duration(double duration_seconds) {
  const int64_t seconds = std::llround(duration_seconds);
  if (seconds < 60) return fmt::format("{} s", seconds);
  if (seconds < 3600) return fmt::format("{} min {:02} s", seconds / 60, seconds % 60);
  return fmt::format("{} h {:02} min", seconds / 3600, seconds / 60 % 60);
}

ProgressBar::ProgressBar(std::string label, int64_t total_count, std::string unit,
                         int64_t initial_count)
    : label_(std::move(label)),
      unit_(std::move(unit)),
      total_count_(total_count),
      initial_count_(initial_count) {}

ProgressBar::~ProgressBar() {
  if (is_terminal_) (void)std::fputs(kClearLine, stderr);
}

void ProgressBar::update(int64_t completed_count, const std::string& suffix) {
  const auto current_time = Clock::now();
  if (current_time - last_output_time_ < (is_terminal_ ? kRedrawInterval : kLogInterval)) return;
  last_output_time_ = current_time;
  const int64_t total_count = std::max({total_count_, completed_count, int64_t{1}});
  std::string status_text = fmt::format("{}/{}", completed_count, total_count);
  if (completed_count > initial_count_) {
    const double elapsed_seconds =
        std::chrono::duration<double>(current_time - start_time_).count();
    const double throughput =
        static_cast<double>(completed_count - initial_count_) / elapsed_seconds;
    const double remaining_seconds =
        static_cast<double>(total_count - completed_count) / throughput;
    status_text += fmt::format(", {:.{}f} {}/s, {} remaining", throughput, throughput < 1 ? 3 : 1,
                               unit_, format_duration(remaining_seconds));
  }
  if (!suffix.empty()) status_text += ", " + suffix;
  if (!is_terminal_) {
    spdlog::info("{}: {}", label_, status_text);
    return;
  }
  const std::string bar(kBarWidth * completed_count / total_count, '=');
  const std::string line = fmt::format("{} [{:<{}}] {}", label_, bar, kBarWidth, status_text);
  // kClearLine cannot erase a wrapped line, so the line is truncated.
  (void)std::fputs((kClearLine + line.substr(0, query_terminal_width() - 1)).c_str(), stderr);
}

}  // namespace denoise::platform
