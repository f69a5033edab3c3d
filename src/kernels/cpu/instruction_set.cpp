#include "kernels/cpu/instruction_set.h"

#include <hwy/targets.h>
#include <spdlog/fmt/ranges.h>
#include <strings.h>

#include <cstdlib>

#include "core/error.h"

namespace denoise::kernels::cpu {
namespace {

std::string get_target_name(int64_t target) {
  if (target == HWY_AVX3) return "AVX512";
  if (target == HWY_AVX2) return "AVX2";
  if (target == HWY_NEON) return "NEON";
  return target == HWY_STATIC_TARGET ? "baseline" : hwy::TargetName(target);
}

/// Each Highway target is a single bit; lower bits are faster targets.
const std::vector<int64_t>& get_supported_targets() {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

/// Disables all targets that are faster than `name`, and returns the target of `name`.
int64_t select_target(const std::string& name) {
  for (const int64_t target : get_supported_targets()) {
    if (strcasecmp(name.c_str(), get_target_name(target).c_str()) == 0) {
      hwy::DisableTargets(target - 1);
      return target;
    }
  }
  throw InputError("DENOISE_ISA is `{}`, expected one of {} on this processor; change or unset it",
                   name, fmt::join(list_instruction_sets(), ", "));
}

int64_t& get_active_target() {
  static int64_t target = [] {
    const char* requested_name = std::getenv("DENOISE_ISA");
    return requested_name != nullptr && *requested_name != '\0' ? select_target(requested_name)
                                                                : get_supported_targets().front();
  }();
  return target;
}

}  // namespace

std::string get_instruction_set() { return get_target_name(get_active_target()); }

std::vector<std::string> list_instruction_sets() {
  std::vector<std::string> names;
  for (const int64_t target : get_supported_targets()) names.push_back(get_target_name(target));
  return names;
}

void set_instruction_set(const std::string& name) {
  int64_t& target = get_active_target();
  target = select_target(name);
}

}  // namespace denoise::kernels::cpu
