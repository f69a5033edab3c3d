#include "commands/explain.h"

#include <numeric>

#include "commands/plan.h"
#include "core/error.h"
#include "diagnosis/autograd_trace.h"
#include "diagnosis/oom_advice.h"
#include "diagnosis/oom_diagnosis.h"
#include "diagnosis/oom_message.h"

namespace denoise::commands {
namespace {

// PyTorch's approximate overhead for cuDNN workspaces and fragmentation, relative to its tensors.
constexpr int kPytorchMarginPercent = 20;

bool fits_with_margin(Bytes peak_bytes, Bytes available_bytes) {
  return peak_bytes + peak_bytes / 100 * kPytorchMarginPercent <= available_bytes;
}

std::string format_allocation(const diagnosis::TracedAllocation& allocation,
                              const graph::Graph& graph) {
  return fmt::format(
      "{} (layer `{}`, {} pass):\n  {} allocated, {} requested", allocation.description,
      graph.get_node(allocation.node_index).name, allocation.is_backward ? "backward" : "forward",
      format_bytes(allocation.allocated_bytes), format_bytes(allocation.requested_bytes));
}

std::string format_failed_operation(const diagnosis::AutogradTrace& trace,
                                    const graph::Graph& graph, Bytes requested_bytes,
                                    Bytes allocated_bytes) {
  const auto allocation =
      diagnosis::find_failed_allocation(trace, requested_bytes, allocated_bytes);
  if (!allocation) {
    return "  No allocation of this step matches the message. Possible sources are a different "
           "batch\n"
           "  size, image size or precision, validation, and a cuDNN workspace.\n";
  }
  const Bytes unexplained_bytes = allocated_bytes - allocation->allocated_bytes;
  if (unexplained_bytes <= allocated_bytes / 20) {
    return fmt::format("  The operation that failed is {}.\n",
                       format_allocation(*allocation, graph));
  }
  return fmt::format(
      "  The closest match is {}.\n"
      "  The message reports {} more allocated: tensors that are not part of the step.\n",
      format_allocation(*allocation, graph), format_bytes(unexplained_bytes));
}

std::string format_peak_comparison(Bytes peak_bytes, Bytes available_bytes) {
  const std::string prefix = fmt::format("  The peak of the step is {}", format_bytes(peak_bytes));
  if (peak_bytes > available_bytes) {
    return fmt::format("{}, which exceeds the {} available to PyTorch.\n", prefix,
                       format_bytes(available_bytes));
  }
  if (fits_with_margin(peak_bytes, available_bytes)) {
    return fmt::format("{}, which fits in the {} available to PyTorch.\n", prefix,
                       format_bytes(available_bytes));
  }
  return fmt::format(
      "{}, which leaves only {} of the {} available to PyTorch\n"
      "  for workspaces and fragmentation.\n",
      prefix, format_bytes(available_bytes - peak_bytes), format_bytes(available_bytes));
}

/// Suggests the largest batch size below `train.batch_size` that fits in eager PyTorch.
std::string format_batch_size_suggestion(const config::Settings& settings, Extent image_extent,
                                         Bytes available_bytes) {
  int feasible_batch_size = 0;
  int infeasible_batch_size = settings.train.batch_size;
  while (infeasible_batch_size - feasible_batch_size > 1) {
    const int batch_size = std::midpoint(feasible_batch_size, infeasible_batch_size);
    const Bytes peak_bytes =
        diagnosis::trace_autograd(settings.model.graph, image_extent, batch_size).peak_bytes;
    (fits_with_margin(peak_bytes, available_bytes) ? feasible_batch_size : infeasible_batch_size) =
        batch_size;
  }
  if (feasible_batch_size == 0) return "  - In eager PyTorch, no batch size fits.\n";
  return fmt::format(
      "  - In eager PyTorch, `train.batch_size={}`, with a {}% margin. This changes the trained "
      "model.\n",
      feasible_batch_size, kPytorchMarginPercent);
}

std::string format_budget_suggestion(config::Settings settings, Bytes budget_bytes) {
  settings.engine.device = "cuda";
  settings.engine.memory_budget = budget_bytes;
  // Without a data source, the plan assumes the same image size as the autograd trace.
  data::DataOptions& data_options = settings.data;
  for (std::filesystem::path* path :
       {&data_options.lodopab_directory, &data_options.inputs_path, &data_options.targets_path,
        &data_options.patient_list_path, &data_options.validation_inputs_path,
        &data_options.validation_targets_path}) {
    path->clear();
  }
  try {
    return fmt::format(
        "  - In denoise-train, the full batch of {}, with the same gradients, in {}:\n"
        "    `--set memory.budget={}MiB`. The default, `auto`, uses the available memory.\n",
        settings.train.batch_size, format_bytes(plan_run(settings).plan.get_peak_bytes()),
        budget_bytes / kMiB);
  } catch (const MemoryError& error) {
    return fmt::format("  - In denoise-train, {}.\n", error.what());
  }
}

std::string format_network_analysis(const config::Settings& settings,
                                    const diagnosis::OomMessage& message) {
  const int patch_size = settings.data.patch_size;
  const Extent image_extent =
      patch_size > 0 ? Extent{patch_size, patch_size} : settings.bench.get_extent();
  const graph::Graph& graph = settings.model.graph;
  const auto trace = diagnosis::trace_autograd(graph, image_extent, settings.train.batch_size);
  std::string text = fmt::format("\n`{}` in eager fp32 PyTorch, batch_size={}, {} x {} pixels\n",
                                 settings.model.name, settings.train.batch_size,
                                 image_extent.height, image_extent.width);
  if (!message.gpu) {
    return text + fmt::format(
                      "  The peak of the step is {}. `denoise-train plan` reports the peak of "
                      "denoise-train.\n",
                      format_bytes(trace.peak_bytes));
  }
  const Bytes requested_bytes = *message.requested_bytes;
  const Bytes available_bytes =
      diagnosis::diagnose_oom(requested_bytes, *message.gpu).available_bytes;
  text += format_failed_operation(trace, graph, requested_bytes, message.gpu->allocated_bytes);
  text += format_peak_comparison(trace.peak_bytes, available_bytes);
  text += "\nSettings that fit\n";
  if (!fits_with_margin(trace.peak_bytes, available_bytes)) {
    text += format_batch_size_suggestion(settings, image_extent, available_bytes);
  }
  return text + format_budget_suggestion(settings, available_bytes / kMiB * kMiB);
}

}  // namespace

std::string explain_oom_message(std::string_view text,
                                const std::optional<config::Settings>& settings) {
  const diagnosis::OomMessage message = diagnosis::parse_oom_message(text);
  return diagnosis::format_oom_advice(message) +
         (settings ? format_network_analysis(*settings, message) : "");
}

}  // namespace denoise::commands
