#include "platform/mapped_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include "core/error.h"

namespace denoise::platform {

std::span<float> MappedBuffer::reserve_floats(int64_t float_count) {
  const Bytes required_bytes = compute_mapped_bytes(float_count);
  if (required_bytes > capacity_bytes_) {
    unmap();
    void* address =
        ::mmap(nullptr, required_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) {
      throw MemoryError("cannot allocate {} of host memory for a slice buffer",
                        format_bytes(required_bytes));
    }
    data_ = static_cast<float*>(address);
    capacity_bytes_ = required_bytes;
  }
  return {data_, static_cast<size_t>(float_count)};
}

Bytes MappedBuffer::compute_mapped_bytes(int64_t float_count) {
  return round_up(float_count * Bytes{sizeof(float)}, ::getpagesize());
}

void MappedBuffer::unmap() {
  if (data_ != nullptr) ::munmap(data_, capacity_bytes_);
  data_ = nullptr;
  capacity_bytes_ = 0;
}

}  // namespace denoise::platform
