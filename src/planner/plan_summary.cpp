#include "planner/plan_summary.h"

#include <spdlog/fmt/fmt.h>

#include "core/format.h"

namespace denoise::planner {
namespace {

std::string format_tiles(const std::vector<Rect>& tiles) {
  const Extent extent = tiles.back().extent;
  return fmt::format("{} of {} x {}", format_count(std::ssize(tiles), "tile"), extent.height,
                     extent.width);
}

std::string format_chunk_size(const TrainingPlan& plan) {
  if (plan.is_tiled()) return format_tiles(plan.tiles) + " per slice";
  return fmt::format("micro-batch size {}", plan.schedule.chunk_size);
}

std::string format_recomputation(const TrainingPlan& plan) {
  if (!plan.has_recomputation()) return "no recomputation";
  return fmt::format("recomputation cost {:.2f}x", plan.relative_cost);
}

std::string format_tiling(const InferencePlan& plan) {
  return plan.tiles.size() == 1 ? "full images" : format_tiles(plan.tiles);
}

}  // namespace

std::string summarize_plan(const MemoryPlan& plan) {
  std::string summary = fmt::format("peak {}, budget {}", format_bytes(plan.get_peak_bytes()),
                                    format_bytes(plan.budget_bytes));
  if (plan.training) {
    summary += fmt::format("; batch_size={}, {}, {}", plan.training->get_batch_size(),
                           format_chunk_size(*plan.training), format_recomputation(*plan.training));
  }
  if (plan.inference) summary += "; inference on " + format_tiling(*plan.inference);
  if (!plan.tiling_restriction.empty()) summary += "; " + plan.tiling_restriction;
  return summary;
}

std::vector<MemoryItem> list_memory_items(const MemoryPlan& plan) {
  std::vector<MemoryItem> items;
  items.reserve(plan.fixed_reservations.size());
  for (const MemoryReservation& reservation : plan.fixed_reservations) {
    items.push_back({reservation.name, reservation.size_bytes, ""});
  }
  if (plan.training) {
    const TrainingPlan& training = *plan.training;
    items.push_back({"workspace", training.scratch.get_total_bytes(), format_chunk_size(training)});
    items.push_back(
        {"activations and their gradients", training.arena_bytes, format_recomputation(training)});
  }
  if (plan.inference) {
    const Bytes training_bytes = plan.training ? plan.training->get_total_bytes() : 0;
    items.push_back({"inference (additional)", plan.get_working_set_bytes() - training_bytes,
                     format_tiling(*plan.inference)});
  }
  return items;
}

}  // namespace denoise::planner
