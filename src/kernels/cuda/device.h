#pragma once

// CUDA device queries. A build without CUDA links unavailable.cpp, which reports no devices.

#include <optional>
#include <string>

#include "core/bytes.h"

namespace denoise::kernels::cuda {

struct DeviceInfo {
  std::string name;
  bool has_bf16 = false;
  bool is_hopper = false;  // compute capability 9.x
  Bytes free_bytes = 0;
  Bytes initial_free_bytes = 0;  // immediately after this process created its CUDA context
  Bytes context_bytes = 0;       // estimated size of that context
};

/// Returns "CUDA 13.0, cuDNN 9.13", or "CUDA: not in this build". Requires no GPU.
std::string get_version_string();

/// Returns the number of devices visible to this process; 0 if CUDA cannot be initialized.
int get_device_count();

/// Returns why the device is unusable, with the remedy; nullopt if it is usable.
std::optional<std::string> get_device_error(int device_index);

/// Returns the properties and free memory of device `device_index`, and makes it current for the
/// calling thread. Thread-safe. Throws Error on failure.
DeviceInfo query_device(int device_index);

}  // namespace denoise::kernels::cuda
