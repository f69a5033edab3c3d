#pragma once

// graph::Op, a std::variant of the structs in graph/ops. Visitors without a generic overload are
// exhaustive, so an operation without a LibTorch implementation is a compile error.

#include <string_view>
#include <variant>
#include <vector>

#include "generated/op_variant.h"  // IWYU pragma: export

namespace denoise::graph {

/// A default-constructed instance of each operation that `model.layers` can declare.
std::vector<Op> list_declarable_ops();

/// The `type` of the layer in `model.layers`, such as "leaky_relu".
std::string_view get_type_name(const Op& op);

FusionRole get_fusion_role(const Op& op);

/// Whether the operation takes two or more inputs instead of one.
bool is_variadic(const Op& op);

/// Whether the operation is a convolution or a transposed convolution.
bool has_filters(const Op& op);

bool has_parameters(const Op& op);
bool has_bias(const Op& op);
bool supports_tiles(const Op& op);
Equivariance get_equivariance(const Op& op);
std::vector<ParameterSpec> list_parameters(const Op& op, int input_channel_count);

/// Calls `visit(Attribute, field)` for each field. `op` is an Op or a const Op.
void visit_attributes(auto& op, auto&& visit) {
  std::visit([&visit](auto& typed_op) { typed_op.visit_attributes(typed_op, visit); }, op);
}

}  // namespace denoise::graph
