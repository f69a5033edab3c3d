#pragma once

// Queries the NVIDIA driver without linking it. All functions are thread-safe.

#include <filesystem>
#include <string>
#include <vector>

#include "core/bytes.h"

namespace denoise::platform {

struct GpuProcess {
  int pid = 0;
  std::string name;  // empty for a process in another container
  Bytes used_bytes = 0;
};

/// Returns the address of a function in a driver library, or null if `library_name` or
/// `symbol_name` is not found.
using SymbolResolver = void* (*)(const char* library_name, const char* symbol_name);

/// The default SymbolResolver. Loads the library on first use.
void* resolve_driver_symbol(const char* library_name, const char* symbol_name);

/// Returns the UUID of a CUDA device without a prefix, or an empty string if the query fails. The
/// MIG instances of one GPU have distinct UUIDs but the same PCI bus ID.
std::string query_gpu_uuid(int device_index, SymbolResolver resolve_symbol = resolve_driver_symbol);

/// Returns the processes with memory allocated on a GPU or MIG instance, according to NVML. The
/// list is empty if the driver does not report them.
std::vector<GpuProcess> list_gpu_processes(int device_index,
                                           SymbolResolver resolve_symbol = resolve_driver_symbol);

/// Whether this process can open an NVIDIA device file and CUDA_VISIBLE_DEVICES does not hide all
/// devices. Does not initialize CUDA. `root_directory` contains dev/ and usr/.
bool is_gpu_present(const std::filesystem::path& root_directory = "/",
                    SymbolResolver resolve_symbol = resolve_driver_symbol);

}  // namespace denoise::platform
