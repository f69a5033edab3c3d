#include <atomic>
#include <cstdlib>
#include <new>

#include "kernels/random_kernels.h"

namespace {
std::atomic<int64_t> allocation_count = 0;
}  // namespace

[[gnu::noinline]] void* operator new(size_t size_bytes) {
  ++allocation_count;
  if (void* pointer = std::malloc(size_bytes)) return pointer;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(size_t size_bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocation_count;
  return std::malloc(size_bytes);
}
[[gnu::noinline]] void operator delete(void* pointer) noexcept { std::free(pointer); }
[[gnu::noinline]] void operator delete(void* pointer, size_t /*size_bytes*/) noexcept {
  std::free(pointer);
}

namespace denoise::kernels::testing {
namespace {

TEST(CpuKernelAllocationTest, TrainingStepDoesNotAllocate) {
  for_each_random_kernel(10, 2, [](const KernelTestHarness& harness, int thread_count) {
    const auto kernel = cpu::create_kernel(harness.spec, thread_count);
    GuardedBuffer buffer(cpu::compute_footprint(harness.spec, harness.geometry, thread_count));
    const std::vector<KernelInput> inputs = harness.get_inputs();
    std::vector<float> output(1 << 20);  // larger than every result tensor; its values are ignored
    std::vector<double> sums(1 << 10);
    const std::vector<GradInput> grad_inputs(inputs.size(), {output.data(), false, sums.data()});

    const int64_t initial_allocation_count = allocation_count;
    kernel->load_weights(harness.get_weight(), harness.get_bias(), buffer.prepare_memory());
    kernel->forward(harness.geometry, inputs, output.data(), sums.data(), buffer.prepare_memory());
    kernel->backward(harness.geometry, inputs, harness.get_grad_output(), grad_inputs,
                     /*compute_weight_gradient=*/true, buffer.prepare_memory());
    kernel->store_gradients(output.data(), nullptr, buffer.prepare_memory());
    EXPECT_EQ(allocation_count, initial_allocation_count);
  });
}

}  // namespace
}  // namespace denoise::kernels::testing
