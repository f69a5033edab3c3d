#include "data/cache/disk_cache.h"

#include <fstream>
#include <thread>

#include "core/random.h"
#include "data/fixtures.h"
#include "io/file.h"

namespace denoise::data {
namespace {

namespace fs = std::filesystem;

class DiskCacheTest : public testing::Test {
 protected:
  static constexpr Extent kExtent{20, 31};
  static constexpr int kSliceCount = 6;

  /// Creates a new cache object for the same directory, as a new process would.
  std::shared_ptr<const io::SliceReader> open_reader(Bytes reserve_bytes = 0) {
    return std::make_shared<DiskCache>(cache_directory, reserve_bytes)
        ->wrap_reader(source, Hasher());
  }

  /// Reads and verifies `region` of every slice, and returns the number of cache misses.
  int count_misses(const io::SliceReader& reader, const Rect& region = {{}, kExtent}) {
    const int initial_read_count = source->get_read_count();
    for (int index = 0; index < kSliceCount; ++index) {
      Pixels actual(region.extent.get_pixel_count());
      Pixels expected(actual.size());
      reader.read_region(index, region, actual);
      RampReader(kSliceCount, kExtent).read_region(index, region, expected);
      EXPECT_EQ(actual, expected);
    }
    return source->get_read_count() - initial_read_count;
  }

  [[nodiscard]] fs::path find_cache_file() const {
    return *fs::directory_iterator(cache_directory);
  }

  TemporaryDirectory root_directory;
  fs::path cache_directory = root_directory / "cache";
  std::shared_ptr<RampReader> source = std::make_shared<RampReader>(kSliceCount, kExtent);
};

TEST_F(DiskCacheTest, ReadsEachSourceSliceOnceAcrossInstances) {
  EXPECT_EQ(count_misses(*open_reader(), {{3, 5}, {8, 8}}), kSliceCount);
  EXPECT_EQ(count_misses(*open_reader(), {{12, 23}, {8, 8}}), 0);
  EXPECT_EQ(count_misses(*open_reader()), 0);
}

TEST_F(DiskCacheTest, RepairsTruncatedOrCorruptFile) {
  count_misses(*open_reader());
  const auto size_bytes = static_cast<int>(fs::file_size(find_cache_file()));
  Random random({5});
  for (int trial_index = 0; trial_index < 60; ++trial_index) {
    const int offset_bytes = random.sample_int(0, size_bytes - 64);
    if (trial_index % 3 == 0) {
      fs::resize_file(find_cache_file(), offset_bytes);
    } else {
      const std::vector corruption(random.sample_int(16, 64),
                                   trial_index % 3 == 1 ? std::byte{} : std::byte{9});
      io::File(find_cache_file(), io::File::Mode::kWrite).write_bytes(offset_bytes, corruption);
    }
    EXPECT_GT(count_misses(*open_reader()), 0);
    EXPECT_EQ(count_misses(*open_reader()), 0);
  }
}

TEST_F(DiskCacheTest, ReturnsCorrectPixelsDuringConcurrentWritesAndDeletion) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([this, reader = open_reader()] {
      for (int epoch = 0; epoch < 50; ++epoch) {
        count_misses(*reader);
        std::error_code ignored_error;
        if (epoch % 7 == 0) fs::remove_all(cache_directory, ignored_error);
      }
    });
  }
}

TEST_F(DiskCacheTest, RepopulatesAfterDirectoryIsDeleted) {
  const auto reader = open_reader();
  count_misses(*reader);
  fs::remove_all(cache_directory);
  EXPECT_EQ(count_misses(*reader), kSliceCount);
  EXPECT_EQ(count_misses(*reader), 0);
}

TEST_F(DiskCacheTest, DoesNotWriteIntoReservedSpace) {
  const auto reader =
      open_reader(static_cast<Bytes>(fs::space(root_directory.get_path()).capacity));
  EXPECT_EQ(count_misses(*reader), kSliceCount);
  EXPECT_TRUE(fs::is_empty(cache_directory));
}

TEST_F(DiskCacheTest, EvictsFilesWhenDiskIsFull) {
  const auto cache = std::make_shared<DiskCache>(cache_directory, kKiB);
  const Hasher second_key = Hasher().update(2);
  const auto first_reader = cache->wrap_reader(source, Hasher());
  const auto second_reader = cache->wrap_reader(source, second_key);
  count_misses(*first_reader);
  const fs::path first_path = find_cache_file();
  fs::create_symlink("/dev/full", cache_directory / (second_key.get_hex_digest() + ".slices"));
  EXPECT_EQ(count_misses(*second_reader), kSliceCount);
  EXPECT_EQ(count_misses(*first_reader), kSliceCount);
  EXPECT_FALSE(fs::exists(first_path));
}

TEST_F(DiskCacheTest, ReadsSourceIfDirectoryCannotBeCreated) {
  std::ofstream(cache_directory) << "a regular file";
  EXPECT_EQ(count_misses(*open_reader()), kSliceCount);
}

}  // namespace
}  // namespace denoise::data
