#include "diagnosis/oom_diagnosis.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

#include "core/error.h"

namespace denoise::diagnosis {
namespace {

Bytes parse_size(std::string_view text) { return parse_bytes(text).value(); }

/// Formats the out-of-memory message as it was up to PyTorch 2.0.
std::string format_legacy_message(const char* requested_size, const char* total_size,
                                  const char* allocated_size, const char* free_size,
                                  const char* reserved_size) {
  return fmt::format(
      "RuntimeError: CUDA out of memory. Tried to allocate {} (GPU 0; {} total capacity; {} "
      "already allocated; {} free; {} reserved in total by PyTorch) If reserved memory is >> "
      "allocated memory try setting max_split_size_mb to avoid fragmentation.",
      requested_size, total_size, allocated_size, free_size, reserved_size);
}

/// Formats the out-of-memory message as it has been since PyTorch 2.1.
std::string format_current_message(const char* requested_size, const char* total_size,
                                   const char* free_size, const char* process_list,
                                   const char* allocated_size, const char* cached_size) {
  return fmt::format(
      "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {}. GPU 0 has a total "
      "capacity of {} of which {} is free. {}Of the allocated memory {} is allocated by PyTorch, "
      "and {} is reserved by PyTorch but unallocated.",
      requested_size, total_size, free_size, process_list, allocated_size, cached_size);
}

/// Returns the out-of-memory message of the `classic` network on a 40 GB GPU.
std::string get_reference_message() {
  return format_legacy_message("2.97 GiB", "39.56 GiB", "31.23 GiB", "912.56 MiB", "37.06 GiB");
}

OomDiagnosis diagnose_message(const std::string& text) {
  const OomMessage message = parse_oom_message(text);
  return diagnose_oom(message.requested_bytes.value(), message.gpu.value());
}

void expect_reference_statistics(const std::string& text) {
  const OomMessage message = parse_oom_message(text);
  const GpuStatistics gpu = message.gpu.value();
  EXPECT_EQ(message.requested_bytes, parse_size("2.97 GiB"));
  EXPECT_EQ(gpu.capacity_bytes, parse_size("39.56 GiB"));
  EXPECT_EQ(gpu.allocated_bytes, parse_size("31.23 GiB"));
  EXPECT_EQ(gpu.free_bytes, parse_size("912.56 MiB"));
  EXPECT_EQ(format_bytes(gpu.cached_bytes), "5.83 GiB");
}

TEST(OomMessage, ParsesSameStatisticsFromEveryFormat) {
  expect_reference_statistics(get_reference_message());
  expect_reference_statistics(
      format_legacy_message("2,97 GiB", "39,56 GiB", "31,23 GiB", "912,56 MiB", "37,06 GiB"));
  expect_reference_statistics(
      format_current_message("2.97 GiB", "39.56 GiB", "912.56 MiB", "", "31.23 GiB", "5.83 GiB"));
  expect_reference_statistics(
      "CUDA out of memory. Tried to allocate 2.97 GiB (GPU 0; 39.56 GiB total capacity; 31.23 GiB "
      "already allocated; 912.56 MiB free; 5.83 GiB cached)");
  expect_reference_statistics(
      "CUDA out of memory. Tried to allocate 2.97 GiB. GPU 1 has a total capacty of 39.56 GiB of "
      "which 912.56 MiB is free. Including non-PyTorch memory, this process has 38.66 GiB memory "
      "in use. Of the allocated memory 31.23 GiB is allocated by PyTorch, with 22.00 MiB allocated "
      "in private pools (e.g., CUDA Graphs), and 5.83 GiB is reserved by PyTorch but unallocated.");
}

TEST(OomMessage, IgnoresLineWrappingAndQuoting) {
  std::mt19937 random(1);
  for (const char* line_break : {"\n", "\r\n", "\n> ", "\n# ", "\u00a0", " \u2502\n\u2502 "}) {
    for (int trial_index = 0; trial_index < 20; ++trial_index) {
      std::string text;
      for (const char character : get_reference_message()) {
        text += character;
        if (random() % 10 == 0) text += line_break;
      }
      expect_reference_statistics(text);
    }
  }
}

TEST(OomMessage, ParsesLastMessageInLog) {
  expect_reference_statistics(
      "epoch 3\n" + format_legacy_message("2 MiB", "4 GiB", "3 GiB", "0 bytes", "3 GiB") +
      "\nTraceback (most recent call last):\n" + get_reference_message() + "\nsrun: task 0 exited");
}

TEST(OomMessage, TruncatedMessageNeverYieldsIncorrectStatistics) {
  const std::string full_text = get_reference_message();
  for (size_t length = 0; length < full_text.size(); ++length) {
    const std::string truncated_text = full_text.substr(0, length);
    try {
      if (parse_oom_message(truncated_text).gpu) expect_reference_statistics(truncated_text);
    } catch (const InputError&) {
      EXPECT_LT(length, full_text.find(" in total"));
    }
  }
  EXPECT_THROW(parse_oom_message(full_text.substr(0, full_text.find("912"))), InputError);
  EXPECT_THROW(parse_oom_message("IndexError: list index out of range"), InputError);
}

TEST(OomMessage, CudaLibraryErrorsHaveNoStatistics) {
  for (const char* text : {"RuntimeError: CUDA error: out of memory",
                           "cuda runtime error (2) : out of memory at THCStorage.cu:58",
                           "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`",
                           "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
                           "CUDA out of memory. Tried to allocate more than 1EB memory.",
                           "CUDA out of memory. Tried to allocate 20.00 MiB. GPU "}) {
    EXPECT_FALSE(parse_oom_message(text).gpu) << text;
    EXPECT_EQ(parse_oom_message(text).kind, MemoryKind::kCuda) << text;
  }
}

TEST(OomMessage, ParsesHostAllocatorErrors) {
  for (const char* reason : {"can't allocate memory", "not enough memory"}) {
    const OomMessage message = parse_oom_message(
        fmt::format("DefaultCPUAllocator: {}: you tried to allocate 3145728 bytes.", reason));
    EXPECT_EQ(message.kind, MemoryKind::kHost);
    EXPECT_EQ(message.requested_bytes, 3 * kMiB);
  }
}

TEST(OomDiagnosis, ReportsOversubscriptionIfReservedExceedsCapacity) {
  const std::string text =
      format_legacy_message("2.11 GiB", "8.00 GiB", "19.84 GiB", "0 bytes", "22.26 GiB");
  EXPECT_EQ(diagnose_message(text).cause, OomCause::kOversubscription);
}

TEST(OomDiagnosis, ReportsLiveTensorsDespiteMinorOverhead) {
  for (const std::string& text :
       {get_reference_message(),
        format_legacy_message("106.00 MiB", "14.73 GiB", "13.58 GiB", "63.88 MiB", "13.73 GiB"),
        format_current_message("96.00 MiB", "15.99 GiB", "0 bytes", "", "14.94 GiB", "188.75 MiB"),
        format_legacy_message("20.00 MiB", "4.00 GiB", "2.90 GiB", "60.00 MiB", "2.95 GiB"),
        format_current_message("55.57 GiB", "12.00 GiB", "9.02 GiB", "", "984.52 MiB",
                               "463.48 MiB")}) {
    EXPECT_EQ(diagnose_message(text).cause, OomCause::kLiveTensors) << text;
  }
}

TEST(OomDiagnosis, ReportsLimitIfFreeMemoryIsSufficient) {
  const OomDiagnosis external_limit_diagnosis = diagnose_message(
      format_legacy_message("538.00 MiB", "11.00 GiB", "230.80 MiB", "8.53 GiB", "242.00 MiB"));
  EXPECT_EQ(external_limit_diagnosis.cause, OomCause::kExternalLimit);
  const OomDiagnosis process_limit_diagnosis = diagnose_message(format_current_message(
      "1.00 GiB", "24.00 GiB", "12.00 GiB", "12.00 GiB allowed; ", "11.40 GiB", "20.00 MiB"));
  EXPECT_EQ(process_limit_diagnosis.cause, OomCause::kMemoryFraction);
  EXPECT_EQ(process_limit_diagnosis.available_bytes, 12 * kGiB);
}

TEST(OomDiagnosis, ReportsFragmentationOnlyIfRequestFitsCapacity) {
  const auto diagnose_request = [](const char* requested_size) {
    return diagnose_message(
        format_legacy_message(requested_size, "24 GiB", "10 GiB", "1 GiB", "22 GiB"));
  };
  EXPECT_EQ(diagnose_request("4 GiB").cause, OomCause::kFragmentation);
  EXPECT_EQ(diagnose_request("16 GiB").cause, OomCause::kLiveTensors);
}

TEST(OomDiagnosis, DistinguishesOtherProcessFromOtherLibrary) {
  const std::string legacy_text =
      format_legacy_message("512.00 MiB", "24.00 GiB", "2.00 GiB", "100.00 MiB", "2.10 GiB");
  EXPECT_EQ(diagnose_message(legacy_text).cause, OomCause::kOtherProcess);
  const auto diagnose_processes = [](const char* process_list) {
    return diagnose_message(
        format_current_message("2 GiB", "24 GiB", "1 GiB", process_list, "2 GiB", "0 bytes"));
  };
  const OomDiagnosis two_process_diagnosis = diagnose_processes(
      "Process 71 has 20 GiB memory in use. Process 9 has 3 GiB memory in use. ");
  EXPECT_EQ(two_process_diagnosis.cause, OomCause::kOtherProcess);
  EXPECT_EQ(two_process_diagnosis.other_process_bytes, 20 * kGiB);
  for (const char* process_list :
       {"Process 9 has 23 GiB memory in use. ",
        "Including non-PyTorch memory, this process has 23 GiB memory in use. "}) {
    EXPECT_EQ(diagnose_processes(process_list).cause, OomCause::kOtherLibrary) << process_list;
  }
  EXPECT_EQ(diagnose_processes("this process has 17179869184.00 GiB memory in use. ").cause,
            OomCause::kOtherProcess);
}

TEST(OomDiagnosis, FindsAllocationByRoundedSizeAndAllocatedTotal) {
  AutogradTrace trace;
  trace.allocations = {{1, false, "", kGiB, 99 * kMiB},
                       {2, false, "", 2 * kGiB, 99 * kMiB},
                       {3, false, "", 3 * kGiB, 5 * kMiB},
                       {4, true, "", 4 * kGiB, 99 * kMiB}};
  EXPECT_EQ(find_failed_allocation(trace, 100 * kMiB, 2 * kGiB).value().node_index, 2);
  EXPECT_EQ(find_failed_allocation(trace, 100 * kMiB, parse_size("3.9 GiB")).value().node_index, 2);
  EXPECT_EQ(find_failed_allocation(trace, 20 * kMiB, 3 * kGiB).value().node_index, 3);
  EXPECT_FALSE(find_failed_allocation(trace, 102 * kMiB, 2 * kGiB));
}

}  // namespace
}  // namespace denoise::diagnosis
