#include "data/sources/shard_padding.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "ct/geometry.h"
#include "data/sources/lodopab_files.h"
#include "io/forwarding_reader.h"
#include "io/hdf5/writer.h"
#include "platform/mapped_buffer.h"

namespace denoise::data {
namespace {

/// The first `slice_count` slices of another reader.
class TruncatedReader final : public io::ForwardingReader {
 public:
  TruncatedReader(std::shared_ptr<const io::SliceReader> source, int64_t slice_count)
      : ForwardingReader(std::move(source)), slice_count_(slice_count) {}

  [[nodiscard]] int64_t get_slice_count() const override { return slice_count_; }

 private:
  int64_t slice_count_;
};

void truncate_stack(io::Stack& stack, int64_t slice_count) {
  if (slice_count == stack.reader->get_slice_count()) return;
  stack.reader = std::make_shared<TruncatedReader>(std::move(stack.reader), slice_count);
}

/// The index after the last row that contains data, or `min_count` if that is greater.
int64_t find_data_end(const io::SliceReader& slices, int64_t min_count) {
  constexpr int kFillCheckCropSize =
      16;  // a center crop is nearly always sufficient to detect data
  platform::MappedBuffer buffer;
  const auto has_only_fill_values = [&](int64_t index, const Rect& region) {
    const std::span<float> pixels = buffer.reserve_floats(region.extent.get_pixel_count());
    slices.read_region(index, region, pixels);
    return std::ranges::all_of(pixels, [](float value) { return value == 0; }) ||
           std::ranges::all_of(pixels, [](float value) { return std::isnan(value); });
  };
  int64_t end_index = slices.get_slice_count();
  while (end_index > min_count &&
         has_only_fill_values(end_index - 1,
                              io::compute_center_crop(slices.get_extent(), kFillCheckCropSize)) &&
         has_only_fill_values(end_index - 1, {{}, slices.get_extent()})) {
    --end_index;
  }
  return end_index;
}

int64_t count_unpadded_slices(const io::Stack& stack) {
  const io::SliceReader& slices = *stack.reader;
  const bool is_shard =
      stack.member == "data" && slices.get_channel_count() == 1 &&
      slices.get_slice_count() == kSlicesPerShard &&
      (slices.get_extent() == ct::kImageExtent || slices.get_extent() == ct::kSinogramExtent) &&
      (stack.format == nullptr || stack.format->name == "HDF5");
  if (!is_shard) return slices.get_slice_count();
  const int64_t end_index = find_data_end(slices, 0);
  // This program never pads its output, so a blank slice in it is not padding.
  if (end_index < slices.get_slice_count() && io::read_hdf5_provenance(stack.path))
    return slices.get_slice_count();
  if (end_index == 0) {
    throw InputError(
        "{}: all {} rows are zero or NaN, expected at least one slice; download it again",
        stack.path.string(), slices.get_slice_count());
  }
  return end_index;
}

}  // namespace

bool trim_padding(io::Stack& stack) {
  const int64_t row_count = stack.reader->get_slice_count();
  truncate_stack(stack, count_unpadded_slices(stack));
  return stack.reader->get_slice_count() < row_count;
}

void trim_pair_padding(io::Stack& input, io::Stack& target) {
  const int64_t input_count = input.reader->get_slice_count();
  const int64_t unpadded_count = count_unpadded_slices(target);
  if (input_count == target.reader->get_slice_count()) {
    truncate_stack(input, unpadded_count);
    truncate_stack(target, unpadded_count);
  } else if (unpadded_count <= input_count && input_count < target.reader->get_slice_count()) {
    truncate_stack(target, input_count);
  }
}

void trim_to_count(io::Stack& stack, int64_t slice_count,
                   const std::filesystem::path& count_source_path) {
  if (const int64_t end_index = find_data_end(*stack.reader, slice_count);
      end_index != slice_count) {
    throw InputError("{}: expected {} slices to match {}, found {}{}; download both files again",
                     stack.path.string(), slice_count, count_source_path.string(), end_index,
                     end_index > slice_count
                         ? fmt::format(" (row {} contains data, not padding)", end_index - 1)
                         : "");
  }
  truncate_stack(stack, slice_count);
}

}  // namespace denoise::data
