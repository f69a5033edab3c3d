#include "io/file_listing.h"

#include <gmock/gmock.h>

#include <fstream>

#include "support/temporary_directory.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

TEST(StripLiterals, KeepsOnlyWildcardMatches) {
  EXPECT_EQ(strip_literals({}, "p1/a.npy"), "p1/a.npy");
  EXPECT_EQ(strip_literals({"*_input.npy"}, "L001_0_input.npy"), "L001_0");
  EXPECT_EQ(strip_literals({"*", "low"}, "p1/low/3.png"), "p1/3.png");
  EXPECT_EQ(strip_literals({"L[0-9]?_dose25_*"}, "L12_dose25_7.png"), "12 7.png");
  EXPECT_EQ(strip_literals({"**", "low_*"}, "a/b/low_7"), "a/b/7");
}

TEST(FindFiles, ListsSymlinkedDirectoryOnceByRealPath) {
  const TemporaryDirectory directory;
  fs::create_directory(directory / "scan");
  std::ofstream(directory / "scan/a") << "slice";
  fs::create_directory_symlink("scan", directory / "latest");
  const FileListing listing = find_files(directory.get_path(), {});
  EXPECT_THAT(listing.files, ElementsAre(directory / "scan/a"));
  EXPECT_THAT(listing.ignored_paths, ElementsAre(directory / "latest"));
  EXPECT_THAT(list_files(directory.get_path(), 0), testing::IsEmpty());
}

}  // namespace
}  // namespace denoise::io
