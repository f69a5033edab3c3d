#pragma once

#include "graph/op_base.h"

namespace denoise::graph::ops {

/// The channels [start, start + length), as torch.narrow along the channel axis.
struct Narrow : OpBase {
  static constexpr std::string_view kTypeName = "narrow";

  int start = 0;
  int length = 1;

  static void visit_attributes(auto& op, auto&& visit) {
    visit(Attribute{"start", 0, kMaxChannelCount - 1}, op.start);
    visit(Attribute{.name = "length", .min = 1, .max = kMaxChannelCount, .is_required = true},
          op.length);
  }

  void validate(int input_channel_count) const;

  [[nodiscard]] int infer_channel_count(std::span<const int> /*input_channel_counts*/) const {
    return length;
  }

  bool operator==(const Narrow&) const = default;
};

}  // namespace denoise::graph::ops
