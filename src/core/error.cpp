#include "core/error.h"

#include <algorithm>
#include <array>
#include <new>
#include <string_view>

namespace denoise {

bool is_out_of_memory(const std::exception& error) {
  if (dynamic_cast<const MemoryError*>(&error) != nullptr) return true;
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return true;
  // The message of an InputError can quote arbitrary user input.
  if (dynamic_cast<const InputError*>(&error) != nullptr) return false;
  constexpr std::array kPatterns{"out of memory", "can't allocate memory", "not enough memory",
                                 "_ALLOC_FAILED", "_ALLOCATION_FAILED"};
  const std::string_view message = error.what();
  return std::ranges::any_of(kPatterns, [message](const char* pattern) {
    return message.find(pattern) != std::string_view::npos;
  });
}

}  // namespace denoise
