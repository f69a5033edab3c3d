#include "engine/model.h"

#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>
#include <spdlog/fmt/ranges.h>

#include <span>
#include <utility>

#include "core/error.h"
#include "core/random.h"

namespace denoise::engine {
namespace {

void initialize_parameter(const graph::Parameter& parameter, uint64_t seed,
                          std::span<float> values) {
  const double mean = parameter.spec.initial_mean;
  const double half_width = parameter.spec.initial_half_width;
  Random random{seed, static_cast<uint64_t>(parameter.offset)};
  for (float& value : values) {
    value = static_cast<float>(random.sample_uniform(mean - half_width, mean + half_width));
  }
}

NamedTensors create_buffers(const graph::Graph& graph, at::Device device) {
  NamedTensors buffers;
  for (int node_index = 0; node_index < graph.size(); ++node_index) {
    const graph::Node& node = graph.get_node(node_index);
    if (!node.has_type<graph::ops::BatchNorm>()) continue;
    const int channel_count = graph.get_channel_count(node_index);
    buffers[node.name + ".running_mean"] = at::zeros({channel_count}, device);
    buffers[node.name + ".running_var"] = at::full({channel_count}, 1.0, device);
    buffers[node.name + ".num_batches_tracked"] =
        at::zeros({}, at::TensorOptions(device).dtype(at::kLong));
  }
  return buffers;
}

void check_names_and_shapes(const NamedTensors& actual, const NamedTensors& expected,
                            const std::string& source_name) {
  for (const auto& [name, tensor] : expected) {
    if (!actual.contains(name)) {
      throw InputError("{}: missing tensor `{}`, which the network requires", source_name, name);
    }
    if (actual.at(name).sizes() != tensor.sizes()) {
      throw InputError("{}: tensor `{}` has shape {}, expected {}", source_name, name,
                       actual.at(name).sizes().vec(), tensor.sizes().vec());
    }
  }
  for (const auto& [name, tensor] : actual) {
    if (expected.contains(name)) continue;
    throw InputError("{}: unexpected tensor `{}`, which is not part of the network", source_name,
                     name);
  }
}

}  // namespace

Model::Model(graph::Graph graph, uint64_t seed, at::Device device)
    : graph_(std::move(graph)),
      layout_(graph::list_parameters(graph_)),
      buffers_(create_buffers(graph_, device)) {
  const at::Tensor values = at::zeros({graph::count_parameters(graph_)});
  for (const graph::Parameter& parameter : layout_) {
    initialize_parameter(
        parameter, seed,
        std::span(values.data_ptr<float>() + parameter.offset, parameter.element_count));
  }
  flat_parameters_ = values.to(device);
  flat_gradients_ = at::zeros(values.sizes(), device);
  parameters_ = unflatten(flat_parameters_);
}

Model::Model(graph::Graph graph, const NamedTensors& state)
    : graph_(std::move(graph)), layout_(graph::list_parameters(graph_)) {
  const at::Device device = state.empty() ? at::kCPU : state.begin()->second.device();
  flat_gradients_ = at::zeros({graph::count_parameters(graph_)}, device);
  parameters_ = unflatten(flat_gradients_);  // placeholders with the expected shapes and dtypes
  buffers_ = create_buffers(graph_, device);
  check_names_and_shapes(state, get_state(), "Model");
  for (NamedTensors* tensors : {&parameters_, &buffers_}) {
    for (auto& [name, tensor] : *tensors) {
      const at::Tensor& source = state.at(name);
      if (source.dtype() != tensor.dtype() || source.device() != device ||
          !source.is_contiguous()) {
        throw InputError("Model: tensor `{}` is a {} {} on {}, expected a contiguous {} on {}",
                         name, source.is_contiguous() ? "contiguous" : "strided", source.toString(),
                         source.device().str(), tensor.toString(), device.str());
      }
      tensor = source.detach();
    }
  }
}

NamedTensors Model::unflatten(const at::Tensor& flat_vector) const {
  NamedTensors views;
  for (const graph::Parameter& parameter : layout_) {
    views[parameter.name] =
        flat_vector.narrow(0, parameter.offset, parameter.element_count).view(parameter.spec.shape);
  }
  return views;
}

NamedTensors Model::get_state() const {
  NamedTensors state = parameters_;
  state.insert(buffers_.begin(), buffers_.end());
  return state;
}

// NOLINTNEXTLINE(readability-make-member-function-const): writes through views
void Model::load_state(const NamedTensors& state, const std::string& source_name) {
  const NamedTensors destinations = get_state();
  check_names_and_shapes(state, destinations, source_name);
  for (const auto& [name, destination] : destinations) destination.copy_(state.at(name));
}

}  // namespace denoise::engine
