#include "platform/logging.h"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "platform/progress_bar.h"

namespace denoise::platform {
namespace {

class SeverityFormatter : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    std::string_view prefix;
    if (message.level == spdlog::level::warn) prefix = "warning: ";
    if (message.level >= spdlog::level::err) prefix = "error: ";
    line.append(prefix.data(), prefix.data() + prefix.size());
  }

  [[nodiscard]] std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<SeverityFormatter>();
  }
};

/// Formats each line as `prefix_pattern`, the severity and the message.
spdlog::sink_ptr configure_sink(spdlog::sink_ptr sink, const std::string& prefix_pattern) {
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<SeverityFormatter>('*').set_pattern(prefix_pattern + "%*%v");
  sink->set_formatter(std::move(formatter));
  return sink;
}

}  // namespace

void initialize_logging() {
  // On a terminal, a message overwrites the progress bar, which is redrawn on the next line.
  const auto console_sink = configure_sink(std::make_shared<spdlog::sinks::stderr_sink_mt>(),
                                           is_stderr_terminal() ? kClearLine : "");
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("", console_sink));
  spdlog::flush_on(spdlog::level::info);
}

void add_log_file(const std::filesystem::path& log_path) {
  spdlog::default_logger()->sinks().push_back(configure_sink(
      std::make_shared<spdlog::sinks::basic_file_sink_mt>(log_path.string()), "%Y-%m-%d %T "));
}

}  // namespace denoise::platform
