#pragma once

#include <functional>
#include <stop_token>
#include <utility>

namespace denoise::commands {

/// The application's source of stop requests. It issues them only between enable_requests() and
/// disable_requests(), so a command selects the phase in which it can stop cleanly.
class StopController {
 public:
  StopController() = default;
  StopController(const StopController&) = delete;
  StopController& operator=(const StopController&) = delete;
  virtual ~StopController() = default;

  [[nodiscard]] virtual std::stop_token get_token() const = 0;

  /// If a request is still pending after a timeout, the application may call `on_timeout` from
  /// another thread and then exit the process.
  virtual void enable_requests(std::function<void()> on_timeout) = 0;

  /// After this returns, `on_timeout` is neither running nor called again.
  virtual void disable_requests() = 0;
};

/// Enables stop requests for its lifetime.
class StopScope {
 public:
  StopScope(StopController& controller, std::function<void()> on_timeout)
      : controller_(&controller) {
    controller_->enable_requests(std::move(on_timeout));
  }
  ~StopScope() { controller_->disable_requests(); }
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;

 private:
  StopController* controller_;
};

}  // namespace denoise::commands
