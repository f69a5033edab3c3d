#include "io/concat_reader.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/error.h"

namespace denoise::io {

ConcatReader::ConcatReader(std::vector<std::shared_ptr<const SliceReader>> readers)
    : readers_(std::move(readers)) {
  int64_t slice_count = 0;
  for (const auto& reader : readers_) {
    slice_count += reader->get_slice_count();
    end_indices_.push_back(slice_count);
    const Extent extent = reader->get_extent();
    max_extent_ = {std::max(max_extent_.height, extent.height),
                   std::max(max_extent_.width, extent.width)};
  }
}

Extent ConcatReader::get_slice_extent(int64_t index) const {
  const auto [reader, local_index] = locate_slice(index);
  return reader->get_slice_extent(local_index);
}

std::pair<const SliceReader*, int64_t> ConcatReader::locate_slice(int64_t index) const {
  const auto reader_index = std::ranges::upper_bound(end_indices_, index) - end_indices_.begin();
  const SliceReader* reader = readers_.at(reader_index).get();
  return {reader, index - (end_indices_[reader_index] - reader->get_slice_count())};
}

void ConcatReader::read_region(int64_t index, const Rect& region, std::span<float> pixels) const {
  const auto [reader, local_index] = locate_slice(index);
  for (const int backoff_milliseconds : {100, 400, 1500}) {
    try {
      reader->read_region(local_index, region, pixels);
      return;
    } catch (const InputError&) {
      throw;
    } catch (const Error&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(backoff_milliseconds));
    }
  }
  reader->read_region(local_index, region, pixels);
}

std::string ConcatReader::describe_slice(int64_t index) const {
  const auto [reader, local_index] = locate_slice(index);
  return reader->describe_slice(local_index);
}

Bytes ConcatReader::get_workspace_bytes(int thread_count) const {
  Bytes max_bytes = 0;
  for (const auto& reader : readers_) {
    max_bytes = std::max(max_bytes, reader->get_workspace_bytes(thread_count));
  }
  return max_bytes;
}

Bytes ConcatReader::get_index_bytes() const {
  Bytes total_bytes = 0;
  for (const auto& reader : readers_) total_bytes += reader->get_index_bytes();
  return total_bytes;
}

}  // namespace denoise::io
