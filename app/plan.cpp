#include "commands/plan.h"

#include <spdlog/fmt/fmt.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "diagnosis/autograd_trace.h"
#include "diagnosis/plan_table.h"

namespace denoise::app {

void run_plan(CommandLine& command_line) {
  bool print_json = false;
  command_line.add_option("--json", &print_json, "Print JSON");
  const config::Settings settings = command_line.parse_settings();
  const auto [target, workload, plan] = commands::plan_run(settings);
  const graph::Graph& graph = settings.model.graph;
  if (!print_json) {
    fmt::print("{}", diagnosis::format_plan_table(plan, graph, target, workload));
    return;
  }
  const planner::TrainingPlan& training_plan = plan.training.value();
  const diagnosis::AutogradTrace trace =
      diagnosis::trace_autograd(graph, workload.training_extent, workload.batch_size);
  const Extent tile_extent =
      training_plan.is_tiled() ? training_plan.tiles.back().extent : workload.training_extent;
  const nlohmann::json plan_json{{"peak_bytes", plan.get_peak_bytes()},
                                 {"budget_bytes", plan.budget_bytes},
                                 {"slices_at_a_time", training_plan.schedule.chunk_size},
                                 {"tile_height", tile_extent.height},
                                 {"tile_width", tile_extent.width},
                                 {"is_batch_streamed", workload.is_batch_streamed},
                                 {"relative_work", training_plan.relative_cost},
                                 {"pytorch_peak_bytes", trace.peak_bytes}};
  fmt::print("{}\n", plan_json.dump());
}

}  // namespace denoise::app
