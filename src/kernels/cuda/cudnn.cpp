#include "kernels/cuda/cudnn.h"

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <utility>
#include <vector>

#include "core/error.h"
#include "kernels/cuda/cudnn_descriptor.h"
#include "kernels/cuda/runtime.h"

namespace denoise::kernels::cuda {
namespace {

constexpr int kMaxAutotunePlanCount = 10;
constexpr int64_t kMinAutotunePixelCount = 16384;
constexpr float kMaxEngineLoadMilliseconds = 50;
constexpr size_t kMaxCachedPlanCount = 2048;  // bounds the memory for inputs of varying sizes

/// Returns the engine configurations that a heuristic recommends, best first.
std::vector<CudnnDescriptor> query_engine_configs(const CudnnDescriptor& operation_graph,
                                                  cudnnBackendHeurMode_t mode) {
  CudnnDescriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set_attribute(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, operation_graph)
      .set_attribute(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (cudnnBackendFinalize(heuristic.get_handle()) != CUDNN_STATUS_SUCCESS) return {};
  int64_t config_count = 0;
  check_cudnn(cudnnBackendGetAttribute(heuristic.get_handle(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                       CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &config_count, nullptr));
  if (config_count == 0) return {};
  std::vector<CudnnDescriptor> engine_configs;
  std::vector<cudnnBackendDescriptor_t> handles;
  handles.reserve(config_count);
  for (int64_t index = 0; index < config_count; ++index) {
    handles.push_back(engine_configs.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get_handle());
  }
  config_count = std::ssize(heuristic.read_attribute(
      CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(handles)));
  engine_configs.erase(engine_configs.begin() + config_count, engine_configs.end());
  return engine_configs;
}

/// Excludes engines with reduced precision: TF32, and Winograd, whose large tiles cause errors of
/// 1e-4 in weight gradients. Also excludes runtime-compiled engines, which take a second to build.
bool is_engine_allowed(const CudnnDescriptor& engine_config, DType dtype, bool is_deterministic) {
  const CudnnDescriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  std::array engine_handle{engine.get_handle()};
  engine_config.read_attribute<void*>(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                      engine_handle);
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> numerical_buffer{};
  const auto numerical_notes = engine.read_attribute<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, numerical_buffer);
  std::array<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT> behavior_buffer{};
  const auto behavior_notes = engine.read_attribute<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, behavior_buffer);
  if (std::ranges::count(behavior_notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0) return false;
  return std::ranges::none_of(numerical_notes, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_WINOGRAD ||
           note == CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13 ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && dtype == DType::kFloat32) ||
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && is_deterministic);
  });
}

}  // namespace

struct CudnnContext::Impl {
  [[nodiscard]] cudnnStatus_t execute_plan(const CudnnDescriptor& plan, const ConvTensors& tensors,
                                           std::span<std::byte> workspace) const {
    const std::array pointers{tensors.input, tensors.weight, tensors.output};
    CudnnDescriptor variant_pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    check_cudnn(cudnnBackendSetAttribute(
        variant_pack.get_handle(), CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
        pointers.size(), static_cast<const void*>(pointers.data())));
    variant_pack
        .set_attribute(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS,
                       {kConvTensorIds.begin(), kConvTensorIds.end()})
        .set_attribute(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace.data())
        .finalize();
    return cudnnBackendExecute(handle.get(), plan.get_handle(), variant_pack.get_handle());
  }

  /// Returns the minimum time of `run_count` runs in milliseconds; infinity if the engine fails.
  [[nodiscard]] float measure_plan(const CudnnDescriptor& plan, const ConvTensors& tensors,
                                   std::span<std::byte> workspace, int run_count) const {
    const Event start_event = create_event(cudaEventDefault);
    const Event stop_event = create_event(cudaEventDefault);
    float min_milliseconds = std::numeric_limits<float>::infinity();
    for (int run_index = 0; run_index < run_count; ++run_index) {
      check_cuda(cudaEventRecord(start_event.get(), stream));
      if (execute_plan(plan, tensors, workspace) != CUDNN_STATUS_SUCCESS) break;
      check_cuda(cudaEventRecord(stop_event.get(), stream));
      check_cuda(cudaEventSynchronize(stop_event.get()));
      float milliseconds = 0;
      check_cuda(cudaEventElapsedTime(&milliseconds, start_event.get(), stop_event.get()));
      min_milliseconds = std::min(min_milliseconds, milliseconds);
    }
    return min_milliseconds;
  }

  /// Returns 1 to `max_plan_count` plans that fit in `workspace_bytes`, in heuristic order.
  [[nodiscard]] std::vector<CudnnDescriptor> build_candidate_plans(const ConvProblem& problem,
                                                                   size_t workspace_bytes,
                                                                   int max_plan_count) const {
    const CudnnDescriptor operation_graph = create_operation_graph(handle.get(), problem);
    std::vector<CudnnDescriptor> candidate_plans;
    for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const CudnnDescriptor& engine_config : query_engine_configs(operation_graph, mode)) {
        if (!is_engine_allowed(engine_config, problem.dtype, is_deterministic)) continue;
        CudnnDescriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        plan.set_attribute(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle.get())
            .set_attribute(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine_config);
        if (cudnnBackendFinalize(plan.get_handle()) != CUDNN_STATUS_SUCCESS) continue;
        std::array<int64_t, 1> required_bytes{};
        plan.read_attribute<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                                     required_bytes);
        if (std::cmp_less_equal(required_bytes[0], workspace_bytes)) {
          candidate_plans.push_back(plan);
        }
        if (std::ssize(candidate_plans) == max_plan_count) return candidate_plans;
      }
      if (!candidate_plans.empty()) return candidate_plans;
    }
    throw Error(
        "cuDNN has no engine for a {0} x {0} convolution of {1} channels on {2} x {3} pixels; "
        "set `train.step: libtorch`",
        problem.kernel_size, problem.input_channel_count, problem.input_extent.height,
        problem.input_extent.width);
  }

  [[nodiscard]] CudnnDescriptor select_plan(const ConvProblem& problem, const ConvTensors& tensors,
                                            std::span<std::byte> workspace) const {
    const bool should_autotune =
        problem.is_recurring && !is_deterministic &&
        problem.slice_count * problem.output_extent.get_pixel_count() >= kMinAutotunePixelCount;
    const std::vector<CudnnDescriptor> candidate_plans = build_candidate_plans(
        problem, workspace.size(), should_autotune ? kMaxAutotunePlanCount : 1);
    size_t best_plan_index = 0;
    float best_milliseconds = std::numeric_limits<float>::infinity();
    for (size_t index = 0; should_autotune && index < candidate_plans.size(); ++index) {
      const auto measure_candidate = [&](int run_count) {
        return measure_plan(candidate_plans[index], tensors, workspace, run_count);
      };
      // The first run includes loading the engine. Stop at an engine that is over 3 times slower,
      // since the last candidate plans are naive kernels that run for seconds.
      float milliseconds = measure_candidate(1);
      if (std::isfinite(milliseconds) &&
          milliseconds > 3 * best_milliseconds + kMaxEngineLoadMilliseconds) {
        break;
      }
      milliseconds = measure_candidate(1);
      if (milliseconds < 1.2F * best_milliseconds) milliseconds = measure_candidate(3);
      if (milliseconds < best_milliseconds) best_plan_index = index;
      best_milliseconds = std::min(best_milliseconds, milliseconds);
    }
    return candidate_plans[best_plan_index];
  }

  cudaStream_t stream;
  bool is_deterministic;
  UniqueHandle<cudnnHandle_t, cudnnDestroy> handle;
  std::map<ConvProblem, CudnnDescriptor> plan_cache;
};

CudnnContext::CudnnContext(cudaStream_t stream, bool is_deterministic)
    : impl_(std::make_unique<Impl>(Impl{stream, is_deterministic, {}, {}})) {}

CudnnContext::~CudnnContext() = default;

void CudnnContext::run_convolution(const ConvProblem& problem, const ConvTensors& tensors,
                                   std::span<std::byte> workspace) {
  // Created lazily: cudnnCreate loads large libraries, which some networks never use.
  if (!impl_->handle) {
    cudnnHandle_t handle = nullptr;
    check_cudnn(cudnnCreate(&handle));
    impl_->handle.reset(handle);
    check_cudnn(cudnnSetStream(handle, impl_->stream));
  }
  auto& plan_cache = impl_->plan_cache;
  auto cached_plan = plan_cache.find(problem);
  if (cached_plan == plan_cache.end()) {
    if (plan_cache.size() >= kMaxCachedPlanCount) {
      check_cuda(cudaStreamSynchronize(impl_->stream));
      std::erase_if(plan_cache, [](const auto& entry) { return !entry.first.is_recurring; });
    }
    cached_plan =
        plan_cache.emplace(problem, impl_->select_plan(problem, tensors, workspace)).first;
  }
  check_cudnn(impl_->execute_plan(cached_plan->second, tensors, workspace));
}

}  // namespace denoise::kernels::cuda
