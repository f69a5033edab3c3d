#include "engine/reference_module.h"

#include <torch/nn/module.h>
#include <torch/utils.h>

#include <string>
#include <vector>

#include "engine/loss.h"
#include "kernels/libtorch/lowering.h"

namespace denoise::engine {
namespace {

/// Owns copies of the model's tensors.
class ReferenceModule final : public torch::nn::Module {
 public:
  ReferenceModule(const Model& model, const at::TensorOptions& options)
      : graph_(model.get_graph()) {
    for (const auto& [name, tensor] : model.get_state()) {
      const auto dtype = tensor.is_floating_point() ? options.dtype() : tensor.dtype();
      const at::Tensor copy = tensor.to(options.dtype(dtype), false, true);
      const std::string key = std::to_string(tensors_.size());  // module keys cannot contain dots
      tensors_[name] = model.get_buffers().contains(name) ? register_buffer(key, copy)
                                                          : register_parameter(key, copy);
    }
  }

  at::Tensor forward(const at::Tensor& images) {
    const std::vector<int> last_consumers = graph::find_last_consumers(graph_);
    std::vector<at::Tensor> outputs{images};
    for (int node_index = 1; node_index < graph_.size(); ++node_index) {
      const graph::Node& node = graph_.get_node(node_index);
      std::vector<at::Tensor> inputs;
      inputs.reserve(node.inputs.size());
      for (const int input : node.inputs) inputs.push_back(outputs[input]);
      const auto get_tensor = [&](std::string_view suffix) {
        return tensors_.at(node.name + "." + std::string(suffix));
      };
      outputs.push_back(kernels::libtorch::apply_op(node.op, {inputs, get_tensor, is_training()}));
      for (const int input : node.inputs) {
        if (last_consumers[input] == node_index) outputs[input].reset();
      }
    }
    return outputs.back();
  }

  [[nodiscard]] const NamedTensors& get_tensors() const { return tensors_; }

 private:
  const graph::Graph& graph_;
  NamedTensors tensors_;
};

}  // namespace

LossFunction create_loss_function(Loss loss, const at::Tensor& targets) {
  return [loss, targets](const at::Tensor& output) {
    return compute_batch_loss(loss, output, targets);
  };
}

ReferenceStep run_reference_step(const Model& model, const at::Tensor& inputs,
                                 const LossFunction& loss_function, bool input_requires_grad) {
  const at::AutoGradMode grad_mode(loss_function != nullptr);
  ReferenceModule module(model, inputs.options());
  module.train(!model.is_batch_norm_frozen());
  const at::Tensor input_leaf = inputs.detach().requires_grad_(input_requires_grad);
  const at::Tensor output = module.forward(input_leaf);

  ReferenceStep step;
  step.output = output.detach();
  if (loss_function) {
    const at::Tensor loss = loss_function(output);
    loss.backward();
    step.loss = loss.detach();
    step.input_gradient = input_leaf.grad();
  }
  for (const auto& [name, tensor] : module.get_tensors()) {
    if (tensor.requires_grad()) {
      step.gradients[name] = tensor.grad();
    } else {
      step.buffers[name] = tensor;
    }
  }
  return step;
}

at::Tensor run_reference_inference(const Model& model, const at::Tensor& inputs) {
  const torch::NoGradGuard no_grad;
  ReferenceModule module(model, inputs.options());
  module.eval();
  return module.forward(inputs);
}

}  // namespace denoise::engine
