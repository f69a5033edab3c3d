#include "graph/op.h"

namespace denoise::graph {
namespace {

template <typename... Ops>
std::vector<Op> instantiate_ops(const std::variant<ops::Input, Ops...>& /*type_tag*/) {
  return {Ops{}...};
}

}  // namespace

std::vector<Op> list_declarable_ops() { return instantiate_ops(Op{}); }

std::string_view get_type_name(const Op& op) {
  return std::visit([]<typename TypedOp>(const TypedOp&) { return TypedOp::kTypeName; }, op);
}

FusionRole get_fusion_role(const Op& op) {
  return std::visit([]<typename TypedOp>(const TypedOp&) { return TypedOp::kFusionRole; }, op);
}

bool is_variadic(const Op& op) {
  return std::visit([]<typename TypedOp>(const TypedOp&) { return TypedOp::kIsVariadic; }, op);
}

bool has_filters(const Op& op) {
  return std::holds_alternative<ops::Conv>(op) || std::holds_alternative<ops::ConvTranspose>(op);
}

bool has_parameters(const Op& op) { return !list_parameters(op, kMaxChannelCount).empty(); }

bool has_bias(const Op& op) { return list_parameters(op, kMaxChannelCount).size() == 2; }

bool supports_tiles(const Op& op) {
  return std::visit([](const auto& typed_op) { return typed_op.supports_tiles(); }, op);
}

Equivariance get_equivariance(const Op& op) {
  return std::visit([](const auto& typed_op) { return typed_op.get_equivariance(); }, op);
}

std::vector<ParameterSpec> list_parameters(const Op& op, int input_channel_count) {
  return std::visit(
      [&](const auto& typed_op) { return typed_op.list_parameters(input_channel_count); }, op);
}

}  // namespace denoise::graph
