#include "kernels/cpu/weight_packing.h"

#include "kernels/cpu/row_io.h"

namespace denoise::kernels::cpu {
namespace {

int64_t count_taps(const KernelSpec& spec) {
  const int kernel_size = spec.get_conv().kernel_size;
  return kernel_size * kernel_size;
}

}  // namespace

WeightLayout get_forward_weight_layout(const KernelSpec& spec) {
  const int input_channel_count = spec.get_input_channel_count();
  const int64_t tap_count = count_taps(spec);
  return {input_channel_count, spec.output.channel_count, tap_count,
          input_channel_count * tap_count};
}

WeightLayout get_backward_weight_layout(const KernelSpec& spec) {
  return get_forward_weight_layout(spec).transpose();
}

WeightLayout get_tap_weight_layout(const KernelSpec& spec) {
  const int64_t tap_count = count_taps(spec);
  return {spec.get_input_channel_count(), tap_count, tap_count, 1};
}

PanelLayout::PanelLayout(int64_t row_count, int64_t channel_count, int min_panel_count)
    : depth(row_count) {
  const int lane_count = get_lane_count();
  column_count = round_up(channel_count, lane_count);
  const int64_t panel_count =
      round_up(ceil_div(column_count, get_max_panel_width()), min_panel_count);
  panel_width = round_up(ceil_div(column_count, panel_count), lane_count);
}

void FilterPacker::pack_row(const float* weight, int64_t row, int64_t first_column,
                            float* taps) const {
  const int64_t filter_count = std::min(panel_width, weight_layout.column_count - first_column);
  if (filter_count < panel_width) std::fill_n(taps, get_row_size(), 0.0F);
  for (int64_t i = 0; i < tap_count; ++i) {
    const float* tap =
        weight + weight_layout.get_offset(row, first_column) + (is_flipped ? tap_count - 1 - i : i);
    for (int64_t c = 0; c < filter_count; ++c) {
      taps[i * panel_width + c] = tap[c * weight_layout.column_stride];
    }
  }
}

void FilterPacker::unpack_row(const float* taps, int64_t row, int64_t first_column,
                              float* weight) const {
  const int64_t filter_count = std::min(panel_width, weight_layout.column_count - first_column);
  for (int64_t i = 0; i < tap_count; ++i) {
    float* tap =
        weight + weight_layout.get_offset(row, first_column) + (is_flipped ? tap_count - 1 - i : i);
    for (int64_t c = 0; c < filter_count; ++c) {
      tap[c * weight_layout.column_stride] = taps[i * panel_width + c];
    }
  }
}

FilterPacker get_forward_filter_packer(const KernelSpec& spec, const PanelLayout& layout) {
  return {get_forward_weight_layout(spec), count_taps(spec), layout.panel_width, false};
}

FilterPacker get_backward_filter_packer(const KernelSpec& spec, const PanelLayout& layout) {
  return {get_backward_weight_layout(spec), count_taps(spec), layout.panel_width, true};
}

}  // namespace denoise::kernels::cpu
