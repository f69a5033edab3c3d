#include "engine/replica_sync.h"

#include <algorithm>
#include <span>
#include <string_view>

#include "core/random.h"

namespace denoise::engine {

void all_reduce_gradients(const Model& model, distributed::Communicator& communicator) {
  const at::Tensor host_gradients = model.get_flat_gradients().cpu();
  const std::span values(host_gradients.data_ptr<float>(), host_gradients.numel());
  // The gradients of a trainable BatchNorm derive from all-reduced sums and are already global, so
  // only the root rank contributes them.
  if (!model.is_batch_norm_frozen() && !communicator.is_root_rank()) {
    const graph::Graph& graph = model.get_graph();
    for (const graph::Parameter& parameter : graph::list_parameters(graph)) {
      if (!graph.get_node(parameter.node_index).has_type<graph::ops::BatchNorm>()) continue;
      std::ranges::fill(values.subspan(parameter.offset, parameter.element_count), 0.0F);
    }
  }
  communicator.all_reduce(values);
  if (!model.get_device().is_cpu()) model.get_flat_gradients().copy_(host_gradients);
}

bool are_replicas_identical(const Model& model, distributed::Communicator& communicator) {
  uint64_t digest = 0;
  for (const auto& [name, tensor] : model.get_state()) {
    const at::Tensor host_tensor = tensor.cpu();
    const std::string_view bytes(static_cast<const char*>(host_tensor.data_ptr()),
                                 host_tensor.nbytes());
    digest = Random({digest, std::hash<std::string_view>{}(bytes)})();
  }
  return std::ranges::count(communicator.all_gather(digest), digest) ==
         communicator.get_rank_count();
}

}  // namespace denoise::engine
