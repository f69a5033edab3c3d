#include "core/error.h"

#include <gtest/gtest.h>

#include <new>
#include <stdexcept>
#include <stop_token>

namespace denoise {
namespace {

TEST(Error, RecognizesOutOfMemoryMessages) {
  for (const char* message :
       {"CUDA out of memory. Tried to allocate 2.97 GiB", "CUDA error: out of memory",
        "DefaultCPUAllocator: can't allocate memory: you tried to allocate 1024 bytes",
        "cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
        "cuDNN failed: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"}) {
    EXPECT_TRUE(is_out_of_memory(std::runtime_error(message))) << message;
  }
  EXPECT_TRUE(is_out_of_memory(std::bad_alloc()));
  EXPECT_FALSE(is_out_of_memory(std::runtime_error("CUDA error: an illegal memory access")));
  EXPECT_FALSE(is_out_of_memory(InputError("cannot read `out of memory.yaml`")));
}

TEST(Error, ThrowsCancelledOnlyAfterStopRequest) {
  std::stop_source stop_source;
  EXPECT_NO_THROW(throw_if_cancelled(stop_source.get_token()));
  stop_source.request_stop();
  EXPECT_THROW(throw_if_cancelled(stop_source.get_token()), Cancelled);
}

}  // namespace
}  // namespace denoise
