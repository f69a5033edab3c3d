// fuzz SECONDS SEED_FILE...
//
// A coverage-guided fuzzer for the parser of one format, selected by the extension of the first
// seed. A parser must accept an input or throw InputError. Any other outcome terminates the fuzzer
// and saves the input as ./fuzz-case, as does a parse that uses more than 1 s of CPU time. The CPU
// time is checked only after the parser returns, so an infinite loop is not detected.

#include <sanitizer/common_interface_defs.h>
#include <spdlog/spdlog.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <map>
#include <vector>

#include "core/random.h"
#include "io/builtin_formats.h"
#include "io/hdf5/lzf.h"
#include "io/image/png_chunks.h"
#include "io/tensor/safetensors.h"
#include "platform/files.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;

constexpr size_t kCoverageMapSize = 1 << 16;
constexpr size_t kMaxInputBytes = 1 << 14;

// NOLINTBEGIN(*-avoid-non-const-global-variables): shared with the coverage callback
bool coverage_map[kCoverageMapSize];  // NOLINT(*-c-arrays): the callback must not call traced code
int64_t covered_edge_count = 0;
uintptr_t previous_block_hash = 0;
// NOLINTEND(*-avoid-non-const-global-variables)

/// Reads the top-left corner of the first slice and the bottom-right corner of the last slice.
void read_corners(const Format& format, const fs::path& path) {
  const std::vector<Stack> stacks = format.open_stacks({path}, {});
  if (stacks.empty() || stacks.front().reader->get_slice_count() == 0) return;
  const SliceReader& reader = *stacks.front().reader;
  const auto [height, width] = reader.get_extent();
  const Extent extent{std::min(height, 9), std::min(width, 9)};
  std::vector<float> pixels(extent.get_pixel_count());
  reader.read_region(0, {{}, extent}, pixels);
  reader.read_region(reader.get_slice_count() - 1,
                     {{height - extent.height, width - extent.width}, extent}, pixels);
}

void decompress_lzf_file(const fs::path& path) {
  const std::string content = platform::read_file(path);
  std::vector<uint8_t> output(1000);
  decompress_lzf(std::vector<uint8_t>(content.begin(), content.end()), output);
}

void read_png_metadata(const fs::path& path) {
  const CheckedFile file(path);
  read_png_palette(file, read_png_header(file).bit_depth);
  list_png_chunks(file, "IEND");
}

using Parser = void (*)(const fs::path&);

Parser select_parser(const fs::path& seed_path) {
  const std::map<fs::path, Parser> parsers{
      {".npy", [](const fs::path& path) { read_corners(get_npy_format(), path); }},
      {".pt", [](const fs::path& path) { read_corners(get_pytorch_format(), path); }},
      {".safetensors", [](const fs::path& path) { (void)SafetensorsFile(path).read_tensors(); }},
      {".npz", [](const fs::path& path) { read_corners(get_npz_format(), path); }},
      {".mat", [](const fs::path& path) { read_corners(get_mat5_format(), path); }},
      {".png", read_png_metadata},
      {".tif", [](const fs::path& path) { read_corners(get_tiff_format(), path); }},
      {".lzf", decompress_lzf_file}};
  return parsers.at(seed_path.extension());
}

void mutate_input(std::string& input, const std::string& splice_source, Random& random) {
  const auto sample_index = [&random](size_t end) { return random() % std::max<size_t>(1, end); };
  constexpr std::array<std::string_view, 9> kBoundaryValues{
      "\xff\xff\xff\xff\xff\xff\xff\x7f",
      "\xff\xff\xff\xff\xff\xff\xff\xff",
      "\xff\xff\xff\x7f",
      std::string_view("\0\0\0\0\0\0\0\x80", 8),
      std::string_view("\0\0", 2),
      "9223372036854775807",
      "4294967296",
      "-1",
      "0,"};
  const size_t offset = sample_index(input.size());
  const auto span_bytes = 1 + sample_index(size_t{1} << sample_index(7));
  std::string replacement;
  switch (sample_index(4)) {
    case 0:
      replacement = static_cast<char>(random());
      break;
    case 1:
      replacement = static_cast<char>(input[offset] + sample_index(9) - 4);
      break;
    case 2:
      replacement = kBoundaryValues.at(sample_index(kBoundaryValues.size()));
      break;
    default:
      replacement = splice_source.substr(sample_index(splice_source.size()), span_bytes);
  }
  // Deletions and insertions are rare, because they invalidate the offsets stored in the file.
  const size_t operation_index = sample_index(16);
  if (operation_index == 0) {
    input.erase(offset, span_bytes);
  } else if (operation_index == 1) {
    input.insert(offset, replacement);
  } else {
    input.replace(offset, replacement.size(), replacement);
  }
  input.resize(std::min(input.size(), kMaxInputBytes));
}

void run_fuzzer(double duration_seconds, std::span<char*> seed_paths) {
  static std::string input;  // static, because the sanitizer's callback cannot capture it
  const auto save_input = [] { platform::write_file_atomically("fuzz-case", input); };
  __sanitizer_set_death_callback(save_input);
  const Parser parse_file = select_parser(seed_paths.front());
  std::vector<std::string> corpus;
  for (const char* seed_path : seed_paths) corpus.push_back(platform::read_file(seed_path));
  const int input_descriptor = ::memfd_create("case", 0);
  const fs::path input_path = fmt::format("/proc/self/fd/{}", input_descriptor);

  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::duration<double>(duration_seconds);
  const uint64_t random_seed = Clock::now().time_since_epoch().count();
  Random random{random_seed};
  int64_t run_count = 0;
  int64_t accepted_count = 0;
  for (; Clock::now() < deadline; ++run_count) {
    input = corpus[random() % corpus.size()];
    const int mutation_count = 1 << random.sample_int(0, 3);
    for (int i = 0; i < mutation_count; ++i) {
      mutate_input(input, corpus[random() % corpus.size()], random);
    }
    File(input_path, File::Mode::kUpdate).write_bytes(0, std::as_bytes(std::span(input)));
    fs::resize_file(input_path, input.size());
    const int64_t previous_edge_count = covered_edge_count;
    const std::clock_t start_time = std::clock();
    try {
      parse_file(input_path);
      ++accepted_count;
      // NOLINTNEXTLINE(bugprone-empty-catch): rejecting the input is a valid outcome
    } catch (const InputError&) {
    } catch (...) {
      save_input();
      throw;
    }
    if (std::clock() - start_time > CLOCKS_PER_SEC) {
      save_input();
      throw Error("parsing an input of {} bytes exceeded the CPU time limit of 1 s", input.size());
    }
    if (covered_edge_count > previous_edge_count) corpus.push_back(input);
  }
  fmt::print("{} runs, {} accepted, {} edges, {} s of CPU time\n", run_count, accepted_count,
             covered_edge_count, std::clock() / CLOCKS_PER_SEC);
}

}  // namespace

// NOLINTNEXTLINE: -fsanitize-coverage=trace-pc calls this name in each basic block of the parsers
extern "C" __attribute__((no_sanitize("address", "undefined"))) void __sanitizer_cov_trace_pc() {
  const auto block_address = reinterpret_cast<uintptr_t>(__builtin_return_address(0));  // NOLINT
  const size_t edge_index = (block_address ^ previous_block_hash) % kCoverageMapSize;
  bool& is_covered = coverage_map[edge_index];  // NOLINT(*-constant-array-index)
  covered_edge_count += is_covered ? 0 : 1;
  is_covered = true;
  previous_block_hash = block_address / 2;
}

}  // namespace denoise::io

// NOLINTNEXTLINE(bugprone-exception-escape): an uncaught exception reports the failure
int main(int argc, char** argv) {
  if (argc < 3) {
    fmt::print(stderr, "usage: fuzz SECONDS SEED_FILE...\n");
    return 2;
  }
  spdlog::set_level(spdlog::level::warn);
  denoise::io::run_fuzzer(std::stod(argv[1]), std::span(argv, argc).subspan(2));
}
