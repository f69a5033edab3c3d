#include "engine/loss.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/l1_loss.h>
#include <ATen/ops/mse_loss.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "graph/placement.h"
#include "kernels/loss.h"
#include "planner/tiling.h"

namespace denoise::engine {
namespace {

constexpr int kSsimHalo = kSsimWindowSize / 2;

/// A chunk is processed in blocks, which fit a CPU's cache or amortize a GPU's kernel launches.
struct BlockLimits {
  BlockLimits(int64_t channel_count, bool is_gpu)
      : pixel_count(std::max<int64_t>(1, (is_gpu ? 1 << 19 : 1 << 15) / channel_count)),
        side(static_cast<int>(std::sqrt(pixel_count))) {}

  /// The number of slices in a block whose region, with its halo, has `extent`.
  [[nodiscard]] int64_t count_slices(Extent extent) const {
    return std::max<int64_t>(1, pixel_count / extent.get_pixel_count());
  }

  int64_t pixel_count;
  int side;  // of a block's interior
};

at::Tensor crop_to_region(const at::Tensor& images, Rect region, Offset images_origin = {}) {
  return images.narrow(2, region.origin.y - images_origin.y, region.extent.height)
      .narrow(3, region.origin.x - images_origin.x, region.extent.width);
}

int64_t count_ssim_windows(Extent extent) {
  return int64_t{std::max(0, extent.height - 2 * kSsimHalo)} *
         std::max(0, extent.width - 2 * kSsimHalo);
}

at::Tensor compute_window_means(const at::Tensor& images) {
  return at::avg_pool2d(at::avg_pool2d(images, {kSsimWindowSize, 1}, 1), {1, kSsimWindowSize}, 1);
}

/// Returns the mean SSIM of all windows that lie within the images. The sum s and the difference d
/// of the images require four moments instead of five. They are fp64, because the variances cancel.
at::Tensor compute_mean_ssim(const at::Tensor& outputs, const at::Tensor& targets) {
  constexpr double kWindowArea = kSsimWindowSize * kSsimWindowSize;
  const at::Tensor x = outputs.to(at::kDouble);
  const at::Tensor y = targets.to(at::kDouble);
  const at::Tensor s = x.add(y);
  const at::Tensor d = x.sub(y);
  const at::Tensor squared_mean_s = compute_window_means(s).square();
  const at::Tensor squared_mean_d = compute_window_means(d).square();
  const auto compute_factor = [](const at::Tensor& s_term, const at::Tensor& d_term,
                                 double constant) {
    const at::Tensor stabilized_s_term = s_term.add(2 * constant);
    return stabilized_s_term.sub(d_term).div(stabilized_s_term.add(d_term));
  };
  const at::Tensor luminance =
      compute_factor(squared_mean_s, squared_mean_d, kSsimLuminanceConstant);
  // Scaling the constant is equivalent to applying Bessel's correction to both variances.
  const at::Tensor contrast =
      compute_factor(compute_window_means(s.square()).sub(squared_mean_s),
                     compute_window_means(d.square()).sub(squared_mean_d),
                     kSsimContrastConstant * (kWindowArea - 1) / kWindowArea);
  return luminance.mul(contrast).mean();
}

/// Returns the terms of a loss over images of `image_extent` that belong to `interior`. `outputs`
/// and `targets` contain `region`, which is `interior` with its halo.
at::Tensor compute_region_loss(const Loss& loss, const at::Tensor& outputs,
                               const at::Tensor& targets, Rect region, Rect interior,
                               Extent image_extent) {
  const at::Tensor x = crop_to_region(outputs, interior, region.origin);
  const at::Tensor y = crop_to_region(targets, interior, region.origin);
  at::Tensor sum = at::zeros({}, outputs.options());
  if (loss.mse_weight > 0) sum = sum.add(at::mse_loss(x, y), loss.mse_weight);
  if (loss.l1_weight > 0) sum = sum.add(at::l1_loss(x, y), loss.l1_weight);
  if (loss.charbonnier_weight > 0) {
    constexpr double kEpsilon = kernels::kCharbonnierEpsilon;
    sum =
        sum.add(x.sub(y).square().add(kEpsilon * kEpsilon).sqrt().mean(), loss.charbonnier_weight);
  }
  sum = sum.mul(static_cast<double>(interior.extent.get_pixel_count()) /
                static_cast<double>(image_extent.get_pixel_count()));
  const auto window_count = static_cast<double>(count_ssim_windows(region.extent));
  if (loss.ssim_weight == 0 || window_count == 0) return sum;
  const at::Tensor dissimilarity =
      compute_mean_ssim(outputs, targets).neg().add(1).to(sum.scalar_type());
  return sum.add(dissimilarity, loss.ssim_weight * window_count /
                                    static_cast<double>(count_ssim_windows(image_extent)));
}

Extent get_image_extent(const at::Tensor& images) {
  return {static_cast<int>(images.size(2)), static_cast<int>(images.size(3))};
}

}  // namespace

at::Tensor compute_batch_loss(const Loss& loss, const at::Tensor& outputs,
                              const at::Tensor& targets) {
  const Rect image{{}, get_image_extent(targets)};
  return compute_region_loss(loss, outputs, targets, image, image, image.extent);
}

void add_loss_requirements(planner::Workload& workload, const Loss& loss, const graph::Graph& graph,
                           bool is_gpu) {
  // Autograd's fp64 tensors for one block, with the allocator's fragmentation.
  constexpr Bytes kBytesPerElement = 48 * sizeof(double);
  constexpr Bytes kCodeBytes = 16 * kMiB;  // of LibTorch's operations, which are loaded on demand
  if (loss.ssim_weight == 0 || !workload.has_training()) return;
  const Extent extent = workload.training_extent;
  if (count_ssim_windows(extent) == 0) {
    throw InputError(
        "the SSIM of `train.loss` requires images of at least {0} x {0} pixels, but they are {1} x "
        "{2}; increase `data.patch`",
        kSsimWindowSize, extent.height, extent.width);
  }
  const int channel_count = graph.get_output_channel_count();
  const int64_t max_side = BlockLimits(channel_count, is_gpu).side + 2 * kSsimHalo;
  const int64_t pixel_count =
      std::min(max_side * max_side, workload.batch_size * extent.get_pixel_count());
  workload.output_halo = kSsimHalo;
  workload.reservations.push_back(
      {.name = "SSIM loss",
       .size_bytes = kCodeBytes + kBytesPerElement * channel_count * pixel_count,
       .is_on_device = true});
}

at::Tensor compute_chunk_loss(const Loss& loss, const LossChunk& chunk,
                              const at::Tensor& loss_scale) {
  const at::AutoGradMode grad_mode(true);
  const Extent image_extent = get_image_extent(chunk.targets);
  const BlockLimits limits(chunk.targets.size(1), chunk.targets.is_cuda());
  at::Tensor sum = at::zeros({}, chunk.targets.options().dtype(at::kDouble));
  chunk.gradients.zero_();
  for (Rect interior : planner::split_into_tiles(chunk.interior.extent, limits.side)) {
    interior.origin = {interior.origin.y + chunk.interior.origin.y,
                       interior.origin.x + chunk.interior.origin.x};
    const Rect region = graph::expand_region(interior, kSsimHalo, image_extent);
    const int64_t max_slice_count = limits.count_slices(region.extent);
    for (int64_t index = 0; index < chunk.targets.size(0); index += max_slice_count) {
      const auto crop_block = [&](const at::Tensor& images, Offset origin) {
        return crop_to_region(images.slice(0, index, index + max_slice_count), region, origin);
      };
      const auto copy_block = [&](const at::Tensor& images, Offset origin) {
        return crop_block(images, origin)
            .to(at::kDouble, false, true, at::MemoryFormat::Contiguous);
      };
      const at::Tensor outputs = copy_block(chunk.outputs, chunk.region.origin).requires_grad_();
      const double batch_fraction = static_cast<double>(outputs.size(0)) / chunk.global_batch_size;
      const at::Tensor block_loss =
          compute_region_loss(loss, outputs, copy_block(chunk.targets, {}), region, interior,
                              image_extent)
              .mul(batch_fraction);
      sum.add_(block_loss.detach());
      // A block at the image's border may contain no term.
      if (!block_loss.requires_grad()) continue;
      block_loss.backward();
      crop_block(chunk.gradients, chunk.region.origin)
          .add_(outputs.grad().mul(loss_scale).to(at::kFloat));
    }
  }
  return sum;
}

}  // namespace denoise::engine
