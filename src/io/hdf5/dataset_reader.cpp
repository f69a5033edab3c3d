#include "io/hdf5/dataset_reader.h"

#include <c10/util/Half.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "io/hdf5/reader.h"
#include "io/hdf5/storage.h"

namespace denoise::io {
namespace {

using hdf5::check_status;
using hdf5::Handle;

constexpr Bytes kUnwrittenChunk = -1;
constexpr int64_t kMaxMappedChunkCount = 1 << 18;

/// A read of at most this many pixels does not trigger building the chunk map.
constexpr int64_t kMaxProbePixelCount = 256;

#if H5_VERSION_GE(1, 14, 1)
constexpr int64_t kChunksPerRead = INT32_MAX;
#else
/// Before HDF5 1.14.1, listing chunks takes quadratic time: 60 ms for a shard of sinograms.
/// The listing is deferred until read_count_ reaches chunk count / kChunksPerRead, which amortizes
/// its cost over the first epoch instead of delaying the first batch.
constexpr int64_t kChunksPerRead = 512;
#endif

/// HDF5 converts float16 bit by bit, at fifty times the cost of reading it.
bool is_float16(hid_t type) {
  constexpr size_t kExponentBias = 15;
  return H5Tget_class(type) == H5T_FLOAT && H5Tget_size(type) == sizeof(c10::Half) &&
         H5Tget_ebias(type) == kExponentBias && H5Tget_order(type) == H5T_ORDER_LE;
}

/// Converts in place the float16 values that occupy the first half of `pixels`.
void widen_float16(std::span<float> pixels) {
  for (size_t i = pixels.size(); i-- > 0;) {
    uint16_t bits = 0;
    std::memcpy(&bits, &std::as_bytes(pixels)[i * sizeof bits], sizeof bits);
    pixels[i] = c10::Half(bits, c10::Half::from_bits());
  }
}

void check_filters_available(hid_t creation_list) {
  for (int index = 0; index < H5Pget_nfilters(creation_list); ++index) {
    std::array<char, 64> name{};
    const H5Z_filter_t filter = H5Pget_filter2(creation_list, index, nullptr, nullptr, nullptr,
                                               name.size(), name.data(), nullptr);
    if (H5Zfilter_avail(filter) <= 0) {
      throw InputError(
          "the HDF5 filter {} ({}) is not available; set HDF5_PLUGIN_PATH to the directory of its "
          "plugin, or save the dataset with gzip",
          filter, name.data());
    }
  }
}

/// The file offset of each chunk, or kUnwrittenChunk.
std::vector<Bytes> list_chunk_offsets(hid_t dataset, const ArrayLayout& layout,
                                      const ChunkGrid& grid) {
  std::vector<Bytes> chunk_offsets(grid.get_chunk_count(), kUnwrittenChunk);
#if H5_VERSION_GE(1, 14, 1)
  auto record_offset = [&](const hsize_t* chunk_origin, haddr_t address) {
    const auto get_coordinate = [chunk_origin](int axis) {
      return static_cast<int64_t>(chunk_origin[axis]);
    };
    const auto chunk_index = static_cast<size_t>(
        grid.get_chunk_index(layout.slice_axis ? get_coordinate(*layout.slice_axis) : 0,
                             get_coordinate(layout.row_axis), get_coordinate(layout.column_axis)));
    if (chunk_index < chunk_offsets.size()) {
      chunk_offsets[chunk_index] = static_cast<Bytes>(address);
    }
  };
  const auto visit_chunk = [](const hsize_t* chunk_origin, unsigned, haddr_t address, hsize_t,
                              void* callback) {
    (*static_cast<decltype(record_offset)*>(callback))(chunk_origin, address);
    return H5_ITER_CONT;
  };
  check_status(H5Dchunk_iter(dataset, H5P_DEFAULT, visit_chunk, &record_offset));
#else
  for (int64_t index = 0; index < grid.slice_count; index += grid.slices_per_chunk) {
    for (int y = 0; y < grid.slice_extent.height; y += grid.chunk_extent.height) {
      for (int x = 0; x < grid.slice_extent.width; x += grid.chunk_extent.width) {
        haddr_t address = HADDR_UNDEF;
        unsigned filter_mask = 0;
        hsize_t chunk_bytes = 0;
        check_status(H5Dget_chunk_info_by_coord(
            dataset, hdf5::to_dimensions(layout.make_coordinates(index, y, x, 0)).data(),
            &filter_mask, &address, &chunk_bytes));
        chunk_offsets[grid.get_chunk_index(index, y, x)] = static_cast<Bytes>(address);
      }
    }
  }
#endif
  return chunk_offsets;
}

}  // namespace

Hdf5DatasetReader::Hdf5DatasetReader(Location location, hid_t dataset, ArrayLayout layout)
    : location_(std::move(location)),
      layout_(std::move(layout)),
      source_paths_(
          hdf5::check_sources(dataset, {layout_.slice_axis, 0, layout_.get_slice_count()})) {
  const Handle creation_list(H5Dget_create_plist(dataset));
  const H5D_layout_t storage_layout = H5Pget_layout(*creation_list);
  is_chunked_ = storage_layout == H5D_CHUNKED;
  ArrayLayout chunk_layout = layout_;
  if (is_chunked_) {
    hdf5::Dimensions dimensions(chunk_layout.shape.size());
    check_status(
        H5Pget_chunk(*creation_list, static_cast<int>(dimensions.size()), dimensions.data()));
    chunk_layout.shape.assign(dimensions.begin(), dimensions.end());
  }
  const Extent chunk_extent = chunk_layout.get_extent();
  grid_ = {layout_.get_slice_count(), layout_.get_extent(),
           std::max<int64_t>(1, chunk_layout.get_slice_count()), chunk_extent};
  check_filters_available(*creation_list);
  const bool is_filtered = H5Pget_nfilters(*creation_list) > 0;
  const Handle type(H5Dget_type(dataset));
  // A chunk is decompressed in full, from a compressed copy, into a buffer that grows by doubling.
  if (is_filtered) {
    decompression_bytes_ = 4 * grid_.get_elements_per_chunk() * chunk_layout.get_channel_count() *
                           static_cast<Bytes>(H5Tget_size(*type));
  }

  // HDF5 versions differ in whether addresses include the user block, and in the chunk coordinates
  // of an extensible array index whose unlimited axis is not the first. Neither case is mapped.
  H5D_chunk_index_t index_type = H5D_CHUNK_IDX_BTREE;
  if (is_chunked_) check_status(H5Dget_chunk_index_type(dataset, &index_type));
  const bool has_contiguous_rows =
      !layout_.has_slices_last() && !layout_.channel_axis &&
      chunk_layout.shape == chunk_layout.make_coordinates(
                                grid_.slices_per_chunk, chunk_extent.height, chunk_extent.width, 1);
  is_mappable_ = (is_chunked_ || storage_layout == H5D_CONTIGUOUS) && !is_filtered &&
                 source_paths_.empty() && hdf5::get_file_name(dataset) == location_.file_name &&
                 hdf5::get_user_block_bytes(dataset) == 0 && index_type != H5D_CHUNK_IDX_EARRAY &&
                 has_contiguous_rows && H5Tequal(*type, H5T_NATIVE_FLOAT) > 0 &&
                 grid_.get_chunk_count() <= kMaxMappedChunkCount;
}

template <typename Function>
void Hdf5DatasetReader::run_with_dataset(const Function& function) const {
  const auto lock = hdf5::acquire_lock();
  try {
    // HDF5 silently returns the fill value if a source file has been deleted, so open each one.
    for (const std::filesystem::path& source_path : source_paths_) {
      File(source_path, File::Mode::kRead).close();
    }
    const Handle file = hdf5::open_file(location_.file_name);
    function(*Handle(H5Dopen2(*file, location_.dataset_name.c_str(), H5P_DEFAULT)));
  } catch (const Error& error) {
    throw Error("cannot read {}: {}", location_.file_name, error.what());
  }
}

void Hdf5DatasetReader::build_chunk_map(hid_t dataset) const {
  if (is_mapped_) return;
  const std::vector<Bytes> chunk_offsets =
      is_chunked_ ? list_chunk_offsets(dataset, layout_, grid_)
                  : std::vector{static_cast<Bytes>(H5Dget_offset(dataset))};
  const int64_t written_chunk_count =
      std::ranges::find(chunk_offsets, kUnwrittenChunk) - chunk_offsets.begin();
  chunk_map_.emplace(grid_, std::span(chunk_offsets).first(written_chunk_count));
  mapped_slice_count_ = written_chunk_count / (grid_.get_row_count() * grid_.get_column_count()) *
                        grid_.slices_per_chunk;
  is_mapped_ = true;
}

void Hdf5DatasetReader::read_region(int64_t index, const Rect& region,
                                    std::span<float> pixels) const {
  if (is_mappable_ && !is_mapped_ && region.extent.get_pixel_count() > kMaxProbePixelCount &&
      ++read_count_ * kChunksPerRead >= grid_.get_chunk_count()) {
    run_with_dataset([this](hid_t dataset) { build_chunk_map(dataset); });
  }
  if (is_mapped_ && index < mapped_slice_count_) {
    chunk_map_->read_region(File(location_.file_name, File::Mode::kRead), index, region, pixels);
    return;
  }
  run_with_dataset([&](hid_t dataset) {
    const Handle type(H5Dget_type(dataset));
    const bool is_half = is_float16(*type);
    for (int channel = 0; channel < count_channels(pixels, region.extent); ++channel) {
      const hdf5::Hyperslab hyperslab(dataset, layout_, index, region, channel);
      const std::span<float> channel_pixels = get_channel(pixels, region.extent, channel);
      check_status(H5Dread(dataset, is_half ? *type : H5T_NATIVE_FLOAT, *hyperslab.memory_space,
                           *hyperslab.file_space, H5P_DEFAULT, channel_pixels.data()));
      if (is_half) widen_float16(channel_pixels);
    }
  });
}

std::string Hdf5DatasetReader::describe_slice(int64_t index) const {
  return fmt::format("slice {} of {}{}", index, location_.file_name,
                     location_.is_sample ? ':' + location_.dataset_name : "");
}

Bytes Hdf5DatasetReader::get_workspace_bytes(int thread_count) const {
  return kHdf5WorkspaceBytes + thread_count * decompression_bytes_;
}

Bytes Hdf5DatasetReader::get_index_bytes() const {
  return (1 + std::ssize(source_paths_)) * kKiB +
         (is_mappable_ ? ChunkMap::compute_max_bytes(grid_) : 0);
}

}  // namespace denoise::io
