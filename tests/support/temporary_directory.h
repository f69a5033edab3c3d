#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

namespace denoise {

/// An empty directory that is removed on destruction. Its name contains a space and a non-ASCII
/// character, to exercise path handling.
class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    std::string path_template = testing::TempDir() + "/d\xC3\xA9noise test XXXXXX";
    EXPECT_NE(::mkdtemp(path_template.data()), nullptr);
    path_ = path_template;
  }
  ~TemporaryDirectory() {
    std::error_code ignored_error;
    std::filesystem::remove_all(path_, ignored_error);
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  [[nodiscard]] const std::filesystem::path& get_path() const { return path_; }

  std::filesystem::path operator/(const std::filesystem::path& relative_path) const {
    return path_ / relative_path;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace denoise
