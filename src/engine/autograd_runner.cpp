#include "core/error.h"
#include "engine/reference_module.h"
#include "engine/runner.h"

namespace denoise::engine {
namespace {

class AutogradRunner final : public Runner {
 public:
  AutogradRunner(Model& model, Loss loss) : model_(model), loss_(loss) {}

  at::Tensor train_step(const at::Tensor& inputs, const at::Tensor& targets,
                        const at::Tensor& loss_scale) override {
    const at::Device device = model_.get_device();
    const ReferenceStep step = run_reference_step(model_, inputs.to(device),
                                                  create_loss_function(loss_, targets.to(device)));
    store_gradients(step);
    model_.get_flat_gradients().mul_(loss_scale);
    store_buffers(step);
    return step.loss;
  }

  at::Tensor train_step(const BatchReader& reader, const at::Tensor& loss_scale) override {
    const auto [inputs, targets] = reader.read_slices(0, reader.slice_count);
    return train_step(inputs, targets, loss_scale);
  }

  ForwardResult forward(const at::Tensor& input, ForwardOptions options) override {
    if (!options.frozen_norm_names.empty()) {
      throw Error("`frozen_norm_names` has {} entries, expected none with ExecutionMode::kAutograd",
                  options.frozen_norm_names.size());
    }
    const at::Tensor device_input = input.to(model_.get_device());
    const ReferenceStep step = run_reference_step(model_, device_input, nullptr);
    store_buffers(step);
    return {step.output, {options, device_input, {}}};
  }

  at::Tensor backward(const ForwardContext& context, const at::Tensor& grad_output) override {
    const auto compute_inner_product = [&](const at::Tensor& output) {
      return output.mul(grad_output).sum();
    };
    const ReferenceStep step = run_reference_step(model_, context.input, compute_inner_product,
                                                  context.options.input_requires_grad);
    store_gradients(step);
    return step.input_gradient;
  }

  at::Tensor run_inference(const at::Tensor& inputs) override {
    return run_reference_inference(model_, inputs.to(model_.get_device())).to(inputs.device());
  }

 private:
  void store_gradients(const ReferenceStep& step) const {
    for (const auto& [name, gradient] : model_.unflatten(model_.get_flat_gradients())) {
      gradient.copy_(step.gradients.at(name));
    }
  }

  void store_buffers(const ReferenceStep& step) const {
    for (const auto& [name, buffer] : model_.get_buffers()) buffer.copy_(step.buffers.at(name));
  }

  Model& model_;
  Loss loss_;
};

}  // namespace

std::unique_ptr<Runner> create_autograd_runner(Model& model, Loss loss) {
  return std::make_unique<AutogradRunner>(model, loss);
}

}  // namespace denoise::engine
