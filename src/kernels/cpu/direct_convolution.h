#pragma once

#include <vector>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/phase.h"
#include "kernels/cpu/row_io.h"

namespace denoise::kernels::cpu {

/// Convolution by blocked im2col and GEMM. The backward pass applies im2col to the output gradient
/// dy, and uses the result for both the weight gradient and the input gradient.
class DirectConvolution : public Convolution {
 public:
  DirectConvolution(const KernelSpec& spec, int thread_count);

 protected:
  /// The buffers of the forward or the backward GEMM. Offsets are in floats.
  struct GemmPlan {
    PanelLayout panel_layout;
    WeightLayout weight_layout;
    int64_t weights_offset = 0;           // in the state buffer
    int64_t block_size = 0;               // pixels
    int64_t im2col_offset = 0;            // in Worker::scratch
    int64_t result_offset = 0;            // in Worker::scratch
    int64_t private_gradient_offset = 0;  // in Worker::scratch
  };

  /// The packed forward weights have `forward_tap_count` * `forward_layout.row_count` rows.
  DirectConvolution(const KernelSpec& spec, int thread_count, int forward_tap_count,
                    const WeightLayout& forward_layout, const WeightLayout& backward_layout);

  void compute_output(const ForwardArgs& args) override;
  void run_backward_pass(const BackwardArgs& args) override;

  /// Returns the plan whose layouts the packed weight gradient uses.
  [[nodiscard]] virtual const GemmPlan& get_weight_gradient_plan() const { return backward_plan_; }

  /// Returns the position of a tap in the dilated kernel, in pixels.
  [[nodiscard]] Offset get_tap_offset(int tap_index) const {
    return {tap_index / conv_.kernel_size * conv_.dilation,
            tap_index % conv_.kernel_size * conv_.dilation};
  }

  /// As get_tap_offset(), for an index in the order of the packed weights.
  [[nodiscard]] Offset get_sorted_tap_offset(int64_t sorted_index) const {
    return get_tap_offset(tap_order_[sorted_index]);
  }

  /// Returns the phase at `origin` of a fine tensor of `extent`; see phase.h.
  [[nodiscard]] Phase get_phase(Offset origin, int slice_count, Extent extent,
                                Offset padding) const;

  /// Computes the gradients of the input pixels of `phase`.
  void run_backward_phase(const BackwardArgs& args, const Phase& phase) const;

  /// Returns the im2col matrix [block.size(), taps * input channels] of a block of output pixels.
  [[nodiscard]] StridedMatrix gather_inputs(const InputTensors& inputs, const Geometry& geometry,
                                            const Worker& worker, Range block) const;

  /// Multiplies `row_count` rows of `matrix` by the forward weights, into the worker's scratch.
  [[nodiscard]] RowMatrix run_forward_gemm(StridedMatrix matrix, int64_t row_count,
                                           const Worker& worker, KernelMemory memory,
                                           Prefetcher& prefetcher) const;

  GemmPlan forward_plan_;
  GemmPlan backward_plan_;
  int64_t weight_gradient_offset_ = 0;  // in the state buffer

 private:
  GemmPlan plan_gemm(const PanelLayout& panel_layout, const WeightLayout& weight_layout,
                     int64_t gradient_column_count);
  void pack_weights(const float* weight, KernelMemory memory) final;
  void unpack_weight_gradient(float* weight_gradient, KernelMemory memory) final;
  template <typename Visitor>
  void for_each_weight_row(const GemmPlan& plan, KernelMemory memory, const Visitor& visit) const;

  [[nodiscard]] Offset get_tap_phase(int tap_index) const;
  [[nodiscard]] Run get_input_run(Run output_run, const Geometry& geometry) const;
  [[nodiscard]] Range get_weight_rows(const Phase& phase) const;
  void run_backward_block(const BackwardArgs& args, const Phase& phase, const Worker& worker,
                          Range block, bool is_first_block) const;
  void reduce_weight_gradient(Range weight_rows, int member_count, KernelMemory memory) const;

  std::vector<int> tap_order_;  // tap indices in packed row order, sorted by get_tap_phase()
};

}  // namespace denoise::kernels::cpu
