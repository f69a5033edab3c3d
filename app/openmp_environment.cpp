// Job scripts can leave OMP_NUM_THREADS empty, or set it to a SLURM list such as "4(x2)". GNU's
// OpenMP runtime ignores an invalid value. LLVM's runtime, which conda's LibTorch loads, aborts or
// exhausts memory before main() is called.

#include <string_view>

namespace denoise::app {
namespace {

/// Whether `value` is a comma-separated list of integers, with optional spaces around it.
bool is_integer_list(std::string_view value) {
  while (value.starts_with(' ')) value.remove_prefix(1);
  while (value.ends_with(' ')) value.remove_suffix(1);
  return !value.empty() && !value.starts_with(',') &&
         value.find_first_not_of("0123456789,") == std::string_view::npos;
}

/// Overwrites an invalid OMP_NUM_THREADS entry in `environment`; unsetenv() is not usable before
/// libc has been initialized.
void mask_invalid_omp_num_threads(int /*argc*/, char** /*argv*/, char** environment) {
  constexpr std::string_view kPrefix = "OMP_NUM_THREADS=";
  for (char** entry = environment; *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    if (assignment.starts_with(kPrefix) && !is_integer_list(assignment.substr(kPrefix.size()))) {
      *entry = const_cast<char*>("DENOISE_INVALID_OMP_NUM_THREADS=1");
    }
  }
}

// The dynamic loader calls this function before the initializer of any library.
[[gnu::used, gnu::section(".preinit_array")]] constexpr auto kPreinitializer =
    &mask_invalid_omp_num_threads;

}  // namespace
}  // namespace denoise::app
