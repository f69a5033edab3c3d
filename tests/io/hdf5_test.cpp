#include <gmock/gmock.h>

#include <fstream>
#include <future>
#include <numeric>
#include <thread>
#include <vector>

#include "core/random.h"
#include "io/concat_reader.h"
#include "io/file.h"
#include "io/hdf5/library.h"
#include "io/hdf5/reader.h"
#include "io/hdf5/writer.h"
#include "support/temporary_directory.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;
using hdf5::Handle;
using testing::HasSubstr;
using testing::ThrowsMessage;

struct DatasetSpec {
  std::vector<hsize_t> shape;
  std::vector<hsize_t> chunk_shape = {};  // empty for contiguous storage
  hid_t type = H5T_NATIVE_FLOAT;
  bool is_compressed = false;
  hsize_t user_block_bytes = 0;
  bool use_latest_format = false;
  int unlimited_axis = -1;
  bool is_written = true;
  hsize_t padded_slice_count = 0;  // if not 0, the slice count after the dataset is extended
};

/// Writes a dataset whose elements are 1, 2, 3, ... in row-major order.
void write_sequence_file(const fs::path& path, const DatasetSpec& spec) {
  const auto lock = hdf5::acquire_lock();
  const Handle file_creation_list(H5Pcreate(H5P_FILE_CREATE));
  H5Pset_userblock(*file_creation_list, spec.user_block_bytes);
  const Handle access_list(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_libver_bounds(*access_list,
                       spec.use_latest_format ? H5F_LIBVER_LATEST : H5F_LIBVER_EARLIEST,
                       H5F_LIBVER_LATEST);
  const Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, *file_creation_list, *access_list));
  const auto rank = static_cast<int>(spec.shape.size());
  std::vector<hsize_t> max_shape = spec.shape;
  if (spec.unlimited_axis >= 0) max_shape[spec.unlimited_axis] = H5S_UNLIMITED;
  const Handle space(H5Screate_simple(rank, spec.shape.data(), max_shape.data()));
  const Handle creation_list(H5Pcreate(H5P_DATASET_CREATE));
  if (!spec.chunk_shape.empty()) H5Pset_chunk(*creation_list, rank, spec.chunk_shape.data());
  if (spec.is_compressed) H5Pset_deflate(*creation_list, 1);
  const Handle dataset(
      H5Dcreate2(*file, "data", spec.type, *space, H5P_DEFAULT, *creation_list, H5P_DEFAULT));
  if (!spec.is_written) return;
  std::vector<float> values(H5Sget_simple_extent_npoints(*space));
  std::iota(values.begin(), values.end(), 1.0F);
  hdf5::check_status(
      H5Dwrite(*dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
  if (spec.padded_slice_count == 0) return;
  max_shape[0] = spec.padded_slice_count;
  hdf5::check_status(H5Dset_extent(*dataset, max_shape.data()));
}

/// Compares one full slice and random regions with the values from write_sequence_file.
void expect_sequence_values(const SliceReader& reader, uint64_t seed) {
  Random random({seed});
  const auto [height, width] = reader.get_extent();
  for (int trial_index = 0; trial_index < 25; ++trial_index) {
    const int slice_index = random.sample_int(0, static_cast<int>(reader.get_slice_count()) - 1);
    Rect region{{}, {height, width}};
    if (trial_index > 0) {
      region.origin = {random.sample_int(0, height - 1), random.sample_int(0, width - 1)};
      region.extent = {random.sample_int(1, height - region.origin.y),
                       random.sample_int(1, width - region.origin.x)};
    }
    std::vector<float> expected;
    for (int y = region.origin.y; y < region.origin.y + region.extent.height; ++y) {
      for (int x = region.origin.x; x < region.origin.x + region.extent.width; ++x) {
        expected.push_back(static_cast<float>((slice_index * height + y) * width + x + 1));
      }
    }
    std::vector<float> actual(expected.size());
    reader.read_region(slice_index, region, actual);
    ASSERT_TRUE(actual == expected) << "trial " << trial_index;
  }
}

TEST(Hdf5Reader, ReadsRandomRegionsOfEveryStorageLayout) {
  const std::vector<DatasetSpec> specs{
      {.shape = {5, 40, 33}},
      {.shape = {2, 300, 200}},
      {.shape = {2, 5, 5000}},
      {.shape = {40, 33}},
      {.shape = {40, 33}, .chunk_shape = {7, 9}},
      {.shape = {11, 362, 362}, .chunk_shape = {8, 46, 46}},
      {.shape = {5, 1, 40, 33}, .chunk_shape = {2, 1, 16, 33}},
      {.shape = {5, 40, 33, 1}, .chunk_shape = {2, 16, 9, 1}},
      {.shape = {5, 40, 33, 1}, .chunk_shape = {2, 16, 9, 2}, .unlimited_axis = 3},
      {.shape = {40, 33, 1}},
      {.shape = {5, 40, 33}, .chunk_shape = {2, 7, 9}, .is_compressed = true},
      {.shape = {5, 40, 33}, .chunk_shape = {2, 7, 9}, .type = H5T_IEEE_F32BE},
      {.shape = {5, 40, 33}, .type = H5T_NATIVE_DOUBLE},
      {.shape = {5, 40, 33}, .type = H5T_NATIVE_INT32},
      {.shape = {5, 40, 33}, .chunk_shape = {2, 7, 9}, .user_block_bytes = 512},
      {.shape = {5, 40, 33}, .chunk_shape = {2, 7, 9}, .use_latest_format = true},
      {.shape = {5, 40, 33}, .chunk_shape = {5, 40, 33}, .use_latest_format = true},
      {.shape = {5, 40, 33},
       .chunk_shape = {2, 7, 9},
       .use_latest_format = true,
       .unlimited_axis = 0},
      {.shape = {5, 40, 33},
       .chunk_shape = {2, 7, 9},
       .use_latest_format = true,
       .unlimited_axis = 2},
  };
  const TemporaryDirectory directory;
  for (size_t spec_index = 0; spec_index < specs.size(); ++spec_index) {
    SCOPED_TRACE(spec_index);
    write_sequence_file(directory / "a.h5", specs[spec_index]);
    expect_sequence_values(*open_hdf5_reader(directory / "a.h5"), spec_index);
  }
}

TEST(Hdf5Reader, SupportsConcurrentFirstReads) {
  const TemporaryDirectory directory;
  for (const bool is_compressed : {false, true}) {
    write_sequence_file(
        directory / "a.h5",
        {.shape = {9, 50, 50}, .chunk_shape = {8, 16, 16}, .is_compressed = is_compressed});
    const auto reader = open_hdf5_reader(directory / "a.h5");
    std::vector<std::jthread> threads(16);
    for (size_t i = 0; i < threads.size(); ++i) {
      threads[i] = std::jthread([&reader, i] { expect_sequence_values(*reader, i); });
    }
  }
}

TEST(Hdf5Reader, ReadsUnwrittenChunksAsFillValue) {
  const TemporaryDirectory directory;
  write_sequence_file(directory / "a.h5",
                      {.shape = {2, 30, 30}, .chunk_shape = {1, 8, 8}, .is_written = false});
  std::vector<float> pixels(900, 1);
  open_hdf5_reader(directory / "a.h5")->read_slice(1, pixels);
  EXPECT_THAT(pixels, testing::Each(0));
}

TEST(Hdf5Reader, ReadsWrittenSlicesOfPaddedDatasetWithoutLibraryLock) {
  const TemporaryDirectory directory;
  write_sequence_file(directory / "a.h5", {.shape = {2, 30, 30},
                                           .chunk_shape = {2, 8, 8},
                                           .unlimited_axis = 0,
                                           .padded_slice_count = 8});
  const auto reader = open_hdf5_reader(directory / "a.h5");
  std::vector<float> pixels(900, 1);
  reader->read_slice(2, pixels);
  EXPECT_THAT(pixels, testing::Each(0));

  auto lock = hdf5::acquire_lock();
  const auto pending_read = std::async(std::launch::async, [&] { reader->read_slice(1, pixels); });
  const std::future_status status = pending_read.wait_for(std::chrono::seconds(20));
  lock.unlock();
  ASSERT_EQ(status, std::future_status::ready);
  EXPECT_EQ(pixels.back(), 1800);
}

TEST(Hdf5Reader, ReportsPathAndCauseOfInvalidInput) {
  const TemporaryDirectory directory;
  const fs::path path = directory / "a.h5";
  const auto expect_input_error = [&](const std::string& cause, const char* dataset_name = "data") {
    EXPECT_THAT([&] { open_hdf5_reader(path, dataset_name); },
                ThrowsMessage<InputError>(AllOf(HasSubstr("a.h5"), HasSubstr(cause))));
  };
  expect_input_error("No such file");
  std::ofstream(path) << "<html>Not found</html>";
  expect_input_error("corrupt file: HDF5 reports");
  write_sequence_file(path, {.shape = {4, 3, 8, 8}});
  expect_input_error("(4, 3, 8, 8)");
  expect_input_error("no dataset `images`", "images");
  write_sequence_file(path, {.shape = {1, 8, 40000}, .is_written = false});
  expect_input_error("32768");
  write_sequence_file(path, {.shape = {4, 80, 80}});
  fs::resize_file(path, 50000);
  expect_input_error("HDF5 reports \"truncated");
}

TEST(ConcatReader, RetriesFailedRead) {
  const TemporaryDirectory directory;
  write_sequence_file(directory / "a.h5", {.shape = {3, 30, 30}});
  const ConcatReader reader({open_hdf5_reader(directory / "a.h5")});
  fs::rename(directory / "a.h5", directory / "renamed.h5");
  const std::jthread restore_thread([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    fs::rename(directory / "renamed.h5", directory / "a.h5");
  });
  expect_sequence_values(reader, 1);
}

TEST(ConcatReader, ThrowsIfFileIsTruncatedAfterOpening) {
  const TemporaryDirectory directory;
  write_sequence_file(directory / "a.h5", {.shape = {3, 30, 30}});
  const ConcatReader reader({open_hdf5_reader(directory / "a.h5")});
  std::vector<float> pixels(900);
  reader.read_slice(0, pixels);
  fs::resize_file(directory / "a.h5", fs::file_size(directory / "a.h5") - 4);
  EXPECT_THAT([&] { reader.read_slice(2, pixels); },
              ThrowsMessage<FileError>(HasSubstr("a.h5: unexpected end of file")));
}

TEST(Hdf5Writer, CommitFailsIfTemporaryFileWasDeleted) {
  const TemporaryDirectory directory;
  Hdf5Writer writer(directory / "a.h5", 1, {2, 2}, "test");
  fs::remove(*fs::directory_iterator(directory.get_path()));
  writer.write_slice(0, std::vector<float>(4));
  EXPECT_THROW(writer.commit(), Error);
  EXPECT_TRUE(fs::is_empty(directory.get_path()));
}

TEST(Hdf5Writer, CreatesFileOnlyOnCommit) {
  const TemporaryDirectory directory;
  std::vector<float> pixels(20 * 30);
  Hdf5Writer(directory / "a.h5", 2, {20, 30}, "test").write_slice(0, pixels);
  EXPECT_TRUE(fs::is_empty(directory.get_path()));

  Hdf5Writer writer(directory / "a.h5", 2, {20, 30}, "test");
  for (const int slice_index : {1, 0}) {
    std::iota(pixels.begin(), pixels.end(), static_cast<float>(slice_index * 600 + 1));
    writer.write_slice(slice_index, pixels);
  }
  writer.commit();
  expect_sequence_values(*open_hdf5_reader(directory / "a.h5"), 0);
  EXPECT_EQ(read_hdf5_provenance(directory / "a.h5"), "test");
}

}  // namespace
}  // namespace denoise::io
