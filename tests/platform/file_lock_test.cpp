#include "platform/file_lock.h"

#include <gtest/gtest.h>

#include <fstream>

#include "core/error.h"
#include "platform/files.h"
#include "platform/periodic_thread.h"
#include "support/temporary_directory.h"

namespace denoise::platform {
namespace {

constexpr std::chrono::milliseconds kShortInterval{20};

class FileLockTest : public testing::Test {
 protected:
  FileLockTest() { write_file_atomically(lock_path, ""); }

  /// Simulates an owner on another host, which flock does not detect.
  void write_remote_heartbeat(int heartbeat_index) const {
    std::fstream(lock_path) << "remote-boot-id 1 0 " << heartbeat_index << '\n';
  }

  TemporaryDirectory directory;
  std::filesystem::path lock_path = directory / "lock";
};

TEST_F(FileLockTest, RejectsSecondOwnerUntilReleased) {
  {
    const FileLock first_lock(lock_path);
    EXPECT_THROW(FileLock{lock_path}, InputError);
    EXPECT_NO_THROW(first_lock.check_ownership());
  }
  EXPECT_NO_THROW(FileLock{lock_path});
}

TEST_F(FileLockTest, RejectsAcquisitionWhileRemoteHeartbeatAdvances) {
  write_remote_heartbeat(0);
  const std::jthread heartbeat_thread = start_periodic_thread(
      kShortInterval,
      [this, heartbeat_index = 0]() mutable { write_remote_heartbeat(++heartbeat_index); });
  EXPECT_THROW(FileLock(lock_path, 10 * kShortInterval), InputError);
}

TEST_F(FileLockTest, AcquiresLockAfterRemoteHeartbeatStops) {
  write_remote_heartbeat(7);
  EXPECT_NO_THROW(FileLock(lock_path, kShortInterval).check_ownership());
}

TEST_F(FileLockTest, DetectsLostOwnership) {
  const FileLock lock(lock_path, std::chrono::hours(1));
  write_remote_heartbeat(0);
  EXPECT_THROW(lock.check_ownership(), Error);
}

}  // namespace
}  // namespace denoise::platform
