#include "evaluation/validation.h"

#include <array>
#include <span>

#include "core/error.h"
#include "data/loader/data_loader.h"
#include "distributed/communicator.h"
#include "engine/engine.h"
#include "evaluation/evaluator.h"
#include "inference/reference_channels.h"
#include "inference/tensor_span.h"

namespace denoise::evaluation {
namespace {

/// Indices into PartialSums. Counts are doubles too, so that one all-reduce suffices.
enum SumIndex : uint8_t {
  kPsnrSum,
  kSsimSum,
  kInputPsnrSum,
  kScoredSliceCount,
  kIdenticalPairCount,
  kNonfiniteOutputCount,
  kConstantOutputCount,
  kNonconstantOutputCount,
  kSumCount,
};

using PartialSums = std::array<double, kSumCount>;

PartialSums accumulate_scores(std::span<const SliceScores> slice_scores) {
  PartialSums sums{};
  for (const SliceScores& scores : slice_scores) {
    if (!scores.is_output_finite) sums[kNonfiniteOutputCount] += 1;
    if (scores.is_output_constant) {
      sums[*scores.is_output_constant ? kConstantOutputCount : kNonconstantOutputCount] += 1;
    }
    if (scores.is_identical_pair()) {
      sums[kIdenticalPairCount] += 1;
    } else if (!scores.has_constant_target) {
      sums[kScoredSliceCount] += 1;
      sums[kPsnrSum] += scores.output.psnr;
      sums[kSsimSum] += scores.output.ssim;
      sums[kInputPsnrSum] += scores.input.psnr;
    }
  }
  return sums;
}

ValidationResult reduce_scores(std::span<const SliceScores> local_scores,
                               distributed::Communicator& communicator) {
  PartialSums sums = accumulate_scores(local_scores);
  communicator.all_reduce(sums);
  if (sums[kScoredSliceCount] + sums[kIdenticalPairCount] == 0) {
    throw InputError(
        "every validation target is constant, so PSNR is undefined; expected at least one "
        "nonconstant target");
  }
  return {.psnr = sums[kPsnrSum] / sums[kScoredSliceCount],
          .ssim = sums[kSsimSum] / sums[kScoredSliceCount],
          .input_psnr = sums[kInputPsnrSum] / sums[kScoredSliceCount],
          .is_finite = sums[kNonfiniteOutputCount] == 0,
          .is_collapsed = sums[kConstantOutputCount] > 0 && sums[kNonconstantOutputCount] == 0,
          .identical_pair_count = static_cast<int64_t>(sums[kIdenticalPairCount])};
}

}  // namespace

ValidationResult run_validation(engine::Engine& engine, const data::DataLoader& loader,
                                distributed::Communicator& communicator,
                                const std::function<void(const ValidationBatch&)>& on_batch) {
  Evaluator evaluator({.metric_set = MetricSet::kValidation});
  data::BatchStream stream = loader.open_validation_stream();
  while (const auto batch = stream.read_next()) {
    const int64_t slice_count = batch->inputs.size(0);
    if (slice_count == 0) continue;
    const Extent extent{static_cast<int>(batch->inputs.size(2)),
                        static_cast<int>(batch->inputs.size(3))};
    const at::Tensor outputs = engine.run_inference(batch->inputs).contiguous();
    const auto channel_count = static_cast<int>(outputs.size(1));
    const at::Tensor inputs = inference::select_reference_channels(batch->inputs, channel_count);
    const int64_t first_index = std::ssize(evaluator.get_scores());
    evaluator.add_batch({extent, inference::get_pixels(inputs), inference::get_pixels(outputs),
                         inference::get_pixels(batch->targets), channel_count});
    on_batch({first_index, slice_count, &inputs, &outputs, &batch->targets});
  }
  return reduce_scores(evaluator.get_scores(), communicator);
}

}  // namespace denoise::evaluation
