#pragma once

#include <spdlog/fmt/fmt.h>

#include <exception>
#include <stdexcept>
#include <stop_token>
#include <utility>

namespace denoise {

/// A runtime failure with a formatted message. The program maps it to exit status 1.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// An invalid argument, setting or input file (exit status 2). The message names the parameter or
/// file, the actual value, the expected value and, if there is one, the remedy.
class InputError : public Error {
 public:
  using Error::Error;
};

/// An allocation failure, or a workload that exceeds the memory budget (exit status 3).
class MemoryError : public Error {
 public:
  using Error::Error;
};

/// Thrown after a stop request. It does not derive from Error, so handlers that wrap or retry an
/// Error do not intercept it.
class Cancelled : public std::exception {
 public:
  [[nodiscard]] const char* what() const noexcept override { return "operation cancelled"; }
};

inline void throw_if_cancelled(const std::stop_token& stop_token) {
  if (stop_token.stop_requested()) throw Cancelled();
}

/// Whether `error` reports memory exhaustion in this library, LibTorch's allocators, the CUDA
/// runtime, cuDNN or cuBLAS.
bool is_out_of_memory(const std::exception& error);

}  // namespace denoise
