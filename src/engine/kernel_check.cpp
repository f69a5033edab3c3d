#include "engine/kernel_check.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randn.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/model.h"
#include "engine/target.h"
#include "kernels/libtorch/kernel.h"
#include "planner/scratch_requirements.h"

namespace denoise::engine {
namespace {

using graph::DType;

constexpr int kCheckSliceCount = 2;

/// The maximum relative error, in the L2 norm.
double get_tolerance(DType dtype) {
  if (dtype == DType::kFloat32) return 1e-4;
  return dtype == DType::kBFloat16 ? 2e-2 : 3e-3;
}

/// Generates the same sequence of normally distributed tensors in every instance, and owns them.
class TensorGenerator {
 public:
  /// With `upcast`, values are rounded to the requested dtype but stored in fp32.
  TensorGenerator(c10::Device device, bool upcast) : device_(device), upcast_(upcast) {}

  at::Tensor generate_tensor(int64_t element_count, DType dtype = DType::kFloat32) {
    const at::Tensor values =
        at::randn({element_count}, generator_).to(kernels::libtorch::to_scalar_type(dtype));
    return tensors_.emplace_back((upcast_ ? values.to(at::kFloat) : values).to(device_));
  }

  float* generate_floats(int64_t element_count) {
    return generate_tensor(element_count).data_ptr<float>();
  }

  at::Tensor generate_sums(int64_t channel_count) {
    const at::Tensor values = generate_tensor(2 * channel_count).cpu().to(at::kDouble);
    return tensors_.emplace_back(values.to(device_));
  }

 private:
  c10::Device device_;
  bool upcast_;
  at::Generator generator_ = at::detail::createCPUGenerator(1);
  std::vector<at::Tensor> tensors_;
};

/// Sufficient memory for any one kernel of a graph.
struct KernelBuffer {
  KernelBuffer(const planner::LoweredGraph& lowered_graph,
               const std::vector<graph::Placement>& placements, kernels::Backend& backend) {
    planner::ScratchRequirements scratch;
    scratch.include_calls(lowered_graph, placements, kCheckSliceCount);
    const Bytes state_bytes = std::ranges::max(scratch.state_bytes);
    allocation = backend.allocate(state_bytes + scratch.workspace_bytes);
    memory = {allocation.get(), std::span(allocation.get() + state_bytes, scratch.workspace_bytes)};
  }

  std::shared_ptr<std::byte> allocation;
  kernels::KernelMemory memory;
};

struct InputArguments {
  std::vector<kernels::KernelInput> inputs;
  std::vector<kernels::GradInput> grad_inputs;
};

/// Adds the tensors that the backward pass writes to `results`.
InputArguments generate_inputs(const planner::LoweredGraph& lowered_graph, int op_index,
                               const std::vector<graph::Placement>& placements,
                               TensorGenerator& generator, NamedTensors& results) {
  const std::vector<graph::OpInput>& op_inputs = lowered_graph.fused_ops[op_index].inputs;
  InputArguments arguments;
  for (size_t index = 0; index < op_inputs.size(); ++index) {
    const graph::FusedOp& producer = lowered_graph.fused_ops[op_inputs[index].producer_index];
    const auto [channel_count, dtype] = lowered_graph.kernel_specs[op_index].inputs[index];
    const Extent extent = placements[op_inputs[index].producer_index].full_output;
    const int64_t element_count = kCheckSliceCount * extent.get_pixel_count() * channel_count;
    const bool has_norm = producer.norm_node_index.has_value();
    arguments.inputs.push_back({generator.generate_tensor(element_count, dtype).data_ptr(), extent,
                                placements[op_index].input_offsets[index],
                                has_norm ? generator.generate_floats(channel_count) : nullptr,
                                has_norm ? generator.generate_floats(channel_count) : nullptr,
                                producer.negative_slope});

    kernels::GradInput& grad_input = arguments.grad_inputs.emplace_back();
    if (!producer.requires_grad) continue;
    const std::string name = fmt::format("gradient of input {}", index);
    results[name] = generator.generate_tensor(element_count, dtype);
    grad_input.gradient = results[name].data_ptr();
    grad_input.accumulate = index % 2 == 1;
    if (!has_norm) continue;
    results[name + " (sums)"] = generator.generate_sums(channel_count);
    grad_input.sums = results[name + " (sums)"].data_ptr<double>();
  }
  return arguments;
}

/// Returns every tensor that the kernel writes, on the host in fp64.
NamedTensors run_kernel(kernels::Kernel& kernel, const planner::LoweredGraph& lowered_graph,
                        int op_index, const std::vector<graph::Placement>& placements,
                        TensorGenerator generator, kernels::KernelMemory memory) {
  const kernels::KernelSpec& spec = lowered_graph.kernel_specs[op_index];
  const bool has_norm = lowered_graph.fused_ops[op_index].norm_node_index.has_value();
  const kernels::Geometry geometry =
      planner::create_geometry(placements[op_index], kCheckSliceCount);
  const int channel_count = spec.output.channel_count;
  const auto generate_output = [&] {
    return generator.generate_tensor(
        kCheckSliceCount * geometry.output.get_pixel_count() * channel_count, spec.output.dtype);
  };
  NamedTensors results{{"output", generate_output()},
                       {"output (sums)", generator.generate_sums(channel_count)}};
  const auto [inputs, grad_inputs] =
      generate_inputs(lowered_graph, op_index, placements, generator, results);
  kernels::GradOutput grad_output{.gradient = generate_output().data_ptr()};
  if (has_norm) {
    grad_output = {grad_output.gradient, generate_output().data_ptr(),
                   generator.generate_floats(channel_count),
                   generator.generate_floats(channel_count),
                   generator.generate_floats(channel_count)};
  }

  const bool has_bias = graph::has_bias(spec.op) && !has_norm;
  const int64_t weight_count = spec.count_weight_elements();
  if (weight_count > 0) {
    const at::Tensor weight = generator.generate_tensor(weight_count);
    weight.mul_(1.0 / 64);  // prevents an overflow in fp16
    kernel.load_weights(weight.data_ptr<float>(),
                        has_bias ? generator.generate_floats(channel_count) : nullptr, memory);
  }
  kernel.forward(geometry, inputs, results["output"].data_ptr(),
                 has_norm ? results["output (sums)"].data_ptr<double>() : nullptr, memory);
  kernel.backward(geometry, inputs, grad_output, grad_inputs, true, memory);
  if (weight_count > 0) {
    results["weight gradient"] = generator.generate_tensor(weight_count);
    if (has_bias) results["bias gradient"] = generator.generate_tensor(channel_count);
    kernel.store_gradients(results["weight gradient"].data_ptr<float>(),
                           has_bias ? results["bias gradient"].data_ptr<float>() : nullptr, memory);
  }
  for (auto& [name, tensor] : results) tensor = tensor.cpu().to(at::kDouble);
  return results;
}

}  // namespace

std::optional<std::string> find_kernel_mismatch(const planner::LoweredGraph& lowered_graph,
                                                Extent image_extent, kernels::Backend& backend,
                                                c10::Device device) {
  const planner::LoweredGraph reference_graph(lowered_graph.graph, {.use_libtorch = true}, true);
  const auto reference_backend = create_backend(reference_graph.target, at::kCPU);
  const auto placements = lowered_graph.compute_full_placements(image_extent);
  const KernelBuffer buffer(lowered_graph, placements, backend);
  const KernelBuffer reference_buffer(reference_graph, placements, *reference_backend);

  for (int op_index = 1; op_index < lowered_graph.size(); ++op_index) {
    if (lowered_graph.uses_libtorch(op_index)) continue;
    const NamedTensors actual =
        run_kernel(*backend.create_kernel(lowered_graph.kernel_specs[op_index]), lowered_graph,
                   op_index, placements, TensorGenerator(device, false), buffer.memory);
    const NamedTensors expected = run_kernel(
        *reference_backend->create_kernel(reference_graph.kernel_specs[op_index]), lowered_graph,
        op_index, placements, TensorGenerator(at::kCPU, true), reference_buffer.memory);
    for (const auto& [name, tensor] : expected) {
      // A few sums can cancel to zero, so their error is relative to the norm of their terms.
      const double min_norm =
          tensor.numel() <= 8 ? std::sqrt(kCheckSliceCount * image_extent.get_pixel_count()) : 1;
      const double error = actual.at(name).sub(tensor).norm().item<double>() /
                           std::max(tensor.norm().item<double>(), min_norm);
      const double tolerance = get_tolerance(lowered_graph.target.dtype);
      if (error <= tolerance) continue;
      const int node_index = lowered_graph.fused_ops[op_index].node_index;
      return fmt::format("layer `{}`: the {} has a relative error of {:.1e}, expected at most {}",
                         lowered_graph.graph.get_node(node_index).name, name, error, tolerance);
    }
  }
  return std::nullopt;
}

}  // namespace denoise::engine
