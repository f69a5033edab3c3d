// copy_slices [--gain GAIN] INPUT OUTPUT [INPUT OUTPUT]...
//
// Exposes the readers and writers to the Python tests. Prints the slices of each INPUT as raw
// float32, and copies its first stack to OUTPUT in the same format, unless OUTPUT is "-". With
// --gain, each slice is rotated by 180 degrees and multiplied by GAIN before it is written, and the
// printed values are those that quantize_values predicts for OUTPUT.

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdio>
#include <iostream>
#include <optional>
#include <span>
#include <vector>

#include "core/error.h"
#include "io/collection.h"
#include "io/quantize.h"

namespace denoise::io {
namespace {

/// Reads a full slice, and verifies that reading a region of it gives the same values.
std::vector<float> read_verified_slice(const SliceReader& reader, int64_t index) {
  const Extent extent = reader.get_slice_extent(index);
  std::vector<float> pixels(extent.get_pixel_count());
  reader.read_slice(index, pixels);
  const Rect region{{extent.height / 3, extent.width / 4},
                    {(extent.height + 1) / 2, (extent.width + 2) / 3}};
  std::vector<float> actual(region.extent.get_pixel_count());
  std::vector<float> expected(actual.size());
  reader.read_region(index, region, actual);
  copy_region(pixels, extent, region, expected);
  if (actual != expected) {
    throw Error("read_region and read_slice differ for {}", reader.describe_slice(index));
  }
  return pixels;
}

void copy_slices(const std::string& input_path, const std::string& output_path,
                 std::optional<float> gain) {
  const Collection collection(input_path);
  const SliceReader& reader = *collection.get_reader();
  const Stack& first_stack = collection.get_stacks().front();
  const auto writer = output_path != "-"
                          ? first_stack.format->create_writer(first_stack, output_path, "test")
                          : nullptr;
  for (int64_t index = 0; index < reader.get_slice_count(); ++index) {
    std::vector<float> pixels = read_verified_slice(reader, index);
    if (gain) {
      std::ranges::reverse(pixels);
      for (float& value : pixels) value *= *gain;
    }
    if (writer && index < first_stack.reader->get_slice_count()) writer->write_slice(index, pixels);
    if (gain) quantize_values(first_stack, pixels);
    std::fwrite(pixels.data(), sizeof(float), pixels.size(), stdout);
  }
  if (writer) writer->commit();
}

}  // namespace
}  // namespace denoise::io

int main(int argc, char** argv) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("stderr"));
  try {
    std::optional<float> gain;
    if (argc > 2 && std::string_view(argv[1]) == "--gain") gain = std::stof(argv[2]);
    for (int i = gain ? 3 : 1; i + 1 < argc; i += 2) {
      denoise::io::copy_slices(argv[i], argv[i + 1], gain);
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return dynamic_cast<const denoise::InputError*>(&error) != nullptr ? 2 : 1;
  }
}
