#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "kernels/backend.h"
#include "kernels/cpu/factory.h"
#include "kernels/cpu/range.h"
#include "platform/parallel.h"

namespace denoise::kernels {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int thread_count) : thread_count_(thread_count) {}

  std::shared_ptr<std::byte> allocate(Bytes size_bytes) override {
    const size_t mapping_bytes = std::max<Bytes>(size_bytes, 1);
    void* data =
        ::mmap(nullptr, mapping_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) throw MemoryError("cannot allocate {}", format_bytes(size_bytes));
    // Huge pages reduce the TLB misses of dilated tiles, which span many pages.
    ::madvise(data, mapping_bytes, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(data),
            [mapping_bytes](std::byte* buffer) { ::munmap(buffer, mapping_bytes); }};
  }

  std::unique_ptr<Kernel> create_kernel(const KernelSpec& spec) override {
    return cpu::create_kernel(spec, thread_count_);
  }

  Batch upload_batch(Batch host_batch, int64_t /*element_count*/,
                     int64_t /*max_element_count*/) override {
    return host_batch;
  }

  void fill_zero(void* data, Bytes size_bytes) override {
    // Waking a worker takes longer than filling less than 1 MiB.
    const int worker_count =
        static_cast<int>(std::clamp<Bytes>(size_bytes / kMiB, 1, thread_count_));
    const auto fill_partition = [&](int worker_index) {
      const cpu::Range bytes = cpu::Range{0, size_bytes}.get_partition(worker_index, worker_count);
      std::memset(static_cast<std::byte*>(data) + bytes.begin, 0, bytes.size());
    };
    platform::parallel_for(worker_count, std::cref(fill_partition));
  }

  void run_batch_norm(BatchNormStep step, const BatchNormArgs& args) override {
    for (int channel = 0; channel < args.channel_count; ++channel) {
      run_batch_norm_channel(step, args, channel);
    }
  }

  void compute_loss(const LossArgs& args) override {
    const float factor = args.weight * *args.scale;
    double loss_sum = 0;
    for (int64_t index = 0; index < args.element_count; ++index) {
      loss_sum += compute_element_loss(args, index, factor);
    }
    if (args.sum != nullptr) *args.sum += loss_sum * args.weight;
  }

 private:
  int thread_count_;
};

}  // namespace

std::unique_ptr<Backend> create_cpu_backend(int thread_count) {
  return std::make_unique<CpuBackend>(thread_count);
}

}  // namespace denoise::kernels
