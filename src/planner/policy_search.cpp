#include "planner/policy_search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "core/random.h"
#include "planner/checkpoints.h"

namespace denoise::planner {
namespace {

// A schedule that recomputes every phase from the input has on the order of phases x ops actions.
// Above this product, such schedules are not combined with checkpoints.
constexpr int64_t kMaxQuadraticScheduleSize = 20'000;

constexpr int kMaxGreedyOpCount = 48;  // the greedy search takes quartic time

constexpr int64_t kAnnealingActionCount = 250'000;  // evaluated per run, in about 0.05 s
constexpr int64_t kMinAnnealingStepCount = 100;     // fewer steps do not improve on the start
constexpr int64_t kMaxAnnealingStepCount = 2'500;
constexpr int64_t kAnnealingStepsPerInterval = 80;
constexpr double kStepFlopsPerAnnealingRun = 2e12;  // a longer step justifies a longer search
constexpr int kMinAnnealingRunCount = 2;
constexpr int kMaxAnnealingRunCount = 15;

struct AnnealingParameters {
  double initial_temperature;  // in relative cost
  double excess_penalty;       // relative cost per relative excess of memory
};

// No single setting is best for all graphs, so successive runs cycle through these.
constexpr std::array<AnnealingParameters, 3> kAnnealingParameters{
    {{0.015, 0.3}, {0.1, 1.5}, {0.15, 4}}};
// Chunks can follow two policies, so those on both sides of the memory limit are useful.
constexpr std::array kLimitFactors{1.0, 1.25, 0.95, 0.8, 1.0};

bool is_pareto_dominant(const CostedPolicy& left, const CostedPolicy& right) {
  return left.cost <= right.cost && left.retained_bytes <= right.retained_bytes &&
         left.estimate_arena_bytes(1, 1) <= right.estimate_arena_bytes(1, 1);
}

void set_retained(RetentionPolicy& policy, const ReuseInterval& interval, bool is_retained) {
  for (int phase_index = interval.begin_index; phase_index < interval.end_index; ++phase_index) {
    policy.masks[phase_index][interval.tensor_id] = is_retained;
  }
}

}  // namespace

PolicySearch::PolicySearch(const LoweredGraph& lowered_graph,
                           const std::vector<graph::Placement>& placements)
    : fused_ops_(lowered_graph.fused_ops),
      phases_(list_training_phases(fused_ops_)),
      slice_bytes_(lowered_graph.compute_slice_bytes(placements)),
      op_costs_(lowered_graph.estimate_op_costs(placements)) {
  const Evaluation evaluation =
      evaluate_policy({std::vector(phases_.size(), TensorMask(2 * fused_ops_.size(), true))});
  full_retention_ = static_cast<const CostedPolicy&>(evaluation);
}

const std::vector<CostedPolicy>& PolicySearch::get_policies() {
  if (!policies_.empty()) return policies_;
  insert_policy(full_retention_);
  insert_policy(evaluate_policy({}));
  const auto op_count = static_cast<int>(fused_ops_.size());
  const bool is_small_graph = std::ssize(phases_) * op_count <= kMaxQuadraticScheduleSize;
  // With fewer checkpoints, the recomputation of a deep graph is nearly quadratic.
  const int min_checkpoint_count = is_small_graph && op_count < 100 ? 0 : 2;
  for (int count = min_checkpoint_count; count < op_count; count += 1 + count / 8) {
    insert_policy(evaluate_policy(create_checkpoint_policy(count, /*retains_operands=*/true)));
    if (phases_.size() == 1 || (!is_small_graph && count > 4)) continue;
    insert_policy(evaluate_policy(create_checkpoint_policy(count, /*retains_operands=*/false)));
    if (is_small_graph && count > 0) insert_policy(evaluate_policy({.checkpoint_count = count}));
  }
  if (op_count <= kMaxGreedyOpCount) insert_greedy_policies();
  return policies_;
}

/// Starting from full retention, repeatedly evicts the tensor at the peak that has the lowest
/// recomputation cost per byte. This suits graphs whose tensors differ widely in size.
void PolicySearch::insert_greedy_policies() {
  for (Evaluation evaluation = evaluate_policy(full_retention_.policy);
       evaluation.retained_bytes > 0;) {
    const auto peak_index = static_cast<int>(std::ranges::max_element(evaluation.boundary_bytes) -
                                             evaluation.boundary_bytes.begin());
    std::optional<Evaluation> best_candidate;
    double min_cost_per_byte = std::numeric_limits<double>::infinity();
    for (const ReuseInterval& interval : evaluation.reuse_intervals) {
      if (!interval.is_retained || peak_index < interval.begin_index ||
          peak_index >= interval.end_index) {
        continue;
      }
      RetentionPolicy policy = evaluation.policy;
      for (size_t phase_index = 0; phase_index < phases_.size(); ++phase_index) {
        if (phases_[phase_index].is_backward != phases_[peak_index].is_backward) continue;
        policy.masks[phase_index][interval.tensor_id] = false;
      }
      Evaluation candidate = evaluate_policy(std::move(policy));
      const double cost_per_byte =
          (candidate.cost - evaluation.cost) /
          static_cast<double>(slice_bytes_[get_op_index(interval.tensor_id)]);
      if (cost_per_byte >= min_cost_per_byte) continue;
      min_cost_per_byte = cost_per_byte;
      best_candidate = std::move(candidate);
    }
    evaluation = std::move(best_candidate).value();
    insert_policy(evaluation);
  }
}

void PolicySearch::refine_policies(int slice_count, int chunk_size, Bytes available_bytes) {
  const auto run_count = static_cast<int>(
      std::clamp<double>(full_retention_.cost * slice_count / kStepFlopsPerAnnealingRun,
                         kMinAnnealingRunCount, kMaxAnnealingRunCount));
  for (int run_index = 0; run_index < run_count; ++run_index) {
    const double limit_factor = kLimitFactors[run_index % kLimitFactors.size()];
    const auto limit_bytes =
        static_cast<Bytes>(limit_factor * static_cast<double>(available_bytes));
    const auto compute_sort_key = [&](const CostedPolicy& policy) {
      return std::pair(std::max(policy.estimate_arena_bytes(slice_count, chunk_size), limit_bytes),
                       policy.cost);
    };
    const CostedPolicy initial_policy = std::ranges::min(get_policies(), {}, compute_sort_key);
    anneal_policy(initial_policy, slice_count, chunk_size, limit_bytes, run_index);
  }
}

void PolicySearch::anneal_policy(const CostedPolicy& initial_policy, int slice_count,
                                 int chunk_size, Bytes available_bytes, int run_index) {
  const AnnealingParameters parameters =
      kAnnealingParameters[run_index % kAnnealingParameters.size()];
  const int64_t mask_cost_action_count = std::ssize(phases_) * std::ssize(fused_ops_) / 16;
  int64_t step_count =
      std::min(kMaxAnnealingStepCount,
               kAnnealingActionCount / (initial_policy.action_count + mask_cost_action_count));
  if (step_count < kMinAnnealingStepCount || phases_.size() == 1 || available_bytes <= 0) return;
  const auto compute_energy = [&](const Evaluation& evaluation) {
    double total_excess = 0;  // over all boundaries, so that reducing any of them is rewarded
    for (const Bytes retained_bytes : evaluation.boundary_bytes) {
      const Bytes arena_bytes =
          retained_bytes * slice_count + evaluation.transient_bytes * chunk_size;
      total_excess += std::max(
          0.0, static_cast<double>(arena_bytes) / static_cast<double>(available_bytes) - 1);
    }
    return evaluation.cost / full_retention_.cost + parameters.excess_penalty * total_excess;
  };

  Random random{static_cast<uint64_t>(run_index)};
  Evaluation current_evaluation = evaluate_policy(initial_policy.policy);
  step_count = std::min(
      step_count, kAnnealingStepsPerInterval * std::ssize(current_evaluation.reuse_intervals));
  for (int64_t step_index = 0; step_index < step_count; ++step_index) {
    const std::vector<ReuseInterval>& intervals = current_evaluation.reuse_intervals;
    if (intervals.empty()) return;
    RetentionPolicy policy{std::vector(phases_.size(), TensorMask(2 * fused_ops_.size())),
                           current_evaluation.policy.checkpoint_count};
    for (const ReuseInterval& interval : intervals) {
      if (interval.is_retained) set_retained(policy, interval, true);
    }
    for (int toggle_count = random.sample_int(1, 3); toggle_count > 0; --toggle_count) {
      const ReuseInterval& interval =
          intervals[random.sample_int(0, static_cast<int>(intervals.size()) - 1)];
      set_retained(policy, interval, !interval.is_retained);
    }
    if (random.sample_int(0, 9) == 0) policy.checkpoint_count.reset();

    Evaluation candidate = evaluate_policy(std::move(policy));
    insert_policy(candidate);
    const double temperature = parameters.initial_temperature *
                               static_cast<double>(step_count - step_index) /
                               static_cast<double>(step_count);
    if (compute_energy(candidate) - compute_energy(current_evaluation) <=
        -temperature * std::log(random.sample_uniform())) {
      current_evaluation = std::move(candidate);
    }
  }
}

PolicySearch::Evaluation PolicySearch::evaluate_policy(RetentionPolicy policy) const {
  Evaluation evaluation;
  Bytes live_bytes = 0;
  Bytes peak_bytes = 0;
  for (const Phase& phase :
       build_training_schedule(fused_ops_, policy, &evaluation.reuse_intervals)) {
    for (const Action& action : phase.actions) {
      const bool computes_weight_gradient =
          action.kind == Action::Kind::kBackward && action.accumulates;
      if (action.kind != Action::Kind::kLoss) {
        evaluation.cost += op_costs_[action.op_index] * (computes_weight_gradient ? 2 : 1);
      }
      for (const int id : action.allocated_tensor_ids) live_bytes += slice_bytes_[get_op_index(id)];
      peak_bytes = std::max(peak_bytes, live_bytes);
      for (const int id : action.released_tensor_ids) live_bytes -= slice_bytes_[get_op_index(id)];
    }
    evaluation.action_count += std::ssize(phase.actions);
    evaluation.boundary_bytes.push_back(live_bytes);
  }
  evaluation.retained_bytes = std::ranges::max(evaluation.boundary_bytes);
  evaluation.transient_bytes = peak_bytes - evaluation.retained_bytes;
  evaluation.policy = std::move(policy);
  return evaluation;
}

/// Retains the checkpoints and the pending gradients. `retains_operands` adds the outputs that the
/// next phase reads first.
RetentionPolicy PolicySearch::create_checkpoint_policy(int checkpoint_count,
                                                       bool retains_operands) const {
  const CheckpointSelector selector(fused_ops_, checkpoint_count);
  const int last_op_index = static_cast<int>(fused_ops_.size()) - 1;
  RetentionPolicy policy{.checkpoint_count = checkpoint_count};
  for (const Phase& phase : phases_) {
    const int norm_op_index = phase.norm_op_index;
    const int backward_op_index = phase.is_backward ? norm_op_index : last_op_index;
    std::vector<int> checkpoints = selector.list_checkpoints(backward_op_index);
    if (!phase.is_backward || retains_operands) {
      const int frontier_index = phase.is_backward ? norm_op_index - 1 : norm_op_index;
      checkpoints.insert(std::ranges::upper_bound(checkpoints, frontier_index), frontier_index);
    }
    TensorMask& mask = policy.masks.emplace_back(2 * fused_ops_.size());
    for (int op_index = 1; op_index <= norm_op_index; ++op_index) {
      mask[get_output_id(op_index)] =
          selector.is_output_stored(op_index, checkpoints, backward_op_index);
      mask[get_gradient_id(op_index)] = true;
    }
    if (retains_operands) mask[get_output_id(norm_op_index)] = true;
  }
  return policy;
}

void PolicySearch::insert_policy(const CostedPolicy& candidate) {
  const auto dominates_candidate = [&](const auto& policy) {
    return is_pareto_dominant(policy, candidate);
  };
  if (std::ranges::any_of(policies_, dominates_candidate)) return;
  std::erase_if(policies_,
                [&](const CostedPolicy& policy) { return is_pareto_dominant(candidate, policy); });
  policies_.push_back(candidate);
}

}  // namespace denoise::planner
