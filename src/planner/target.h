#pragma once

#include "graph/tensor_spec.h"

namespace denoise::planner {

/// The device and kernels that a plan is made for. The device need not exist on this host.
struct Target {
  bool is_gpu = false;
  bool use_libtorch = false;  // run every fused op on LibTorch instead of the native kernels
  graph::DType dtype = graph::DType::kFloat32;  // of interior tensors with several channels
  bool is_hopper = false;                       // see kernels::KernelSpec
  int thread_count = 1;
  bool is_deterministic = false;  // GPU results must not depend on the memory budget
};

}  // namespace denoise::planner
