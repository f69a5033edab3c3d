#include "command_table.h"

#include <array>
#include <vector>

#include "config/text.h"
#include "core/error.h"

namespace denoise::app {
namespace {

constexpr std::array kCommands{
    Command{"train", run_train, "Train a low-dose CT denoiser, or resume a run",
            "--config lodopab.yaml --set data.path=~/lodopab"},
    Command{"demo", run_demo, "Train on simulated phantoms and save an image; requires no data",
            "demo --output runs/demo"},
    Command{"init", run_init, "Write a commented config for a data directory", "init ~/lodopab"},
    Command{"settings", run_settings, "List all settings, or print the resolved values of a config",
            "settings --config quick.yaml"},
    Command{"plan", run_plan, "Print the memory plan of a run without allocating it",
            "plan --config classic.yaml --set device=cuda --set memory.budget=15GB"},
    Command{"bench", run_bench, "Time training or inference steps on random images",
            "bench --config lodopab.yaml --set train.batch_size=4"},
    Command{"sweep", run_sweep, "Measure memory and throughput at several batch sizes",
            "sweep --config lodopab.yaml --batch-sizes 4,16,64"},
    Command{"report", run_report, "Write an HTML report that compares runs or shows a sweep",
            "report runs/quick runs/lodopab"},
    Command{"explain", run_explain, "Diagnose a PyTorch out-of-memory message",
            "explain \"CUDA out of memory. Tried to allocate ...\" --config classic.yaml"},
    Command{"reconstruct", run_reconstruct, "Reconstruct sinograms by filtered back-projection",
            "reconstruct observation_test_000.hdf5 fbp.hdf5 --set fbp.ramp=odl"},
    Command{"simulate", run_simulate,
            "Simulate a low-dose data set in LoDoPaB-CT's layout from CT images",
            "simulate ~/dicom ~/quarter-dose --photons 1024"},
    Command{"eval", run_eval, "Evaluate a model, with or without ground truth",
            "eval --checkpoint runs/lodopab --data ~/lodopab --part test"},
    Command{"apply", run_apply, "Denoise sinograms, images or DICOM series",
            "apply --checkpoint runs/pairs ~/series ~/series-denoised"},
    Command{"bench-data", run_bench_data, "Time reading, FBP and the metrics on one thread",
            "bench-data ~/lodopab --json"},
};

}  // namespace

const Command& get_default_command() { return kCommands.front(); }

const Command& find_command(const std::string& name) {
  std::vector<std::string> valid_names;
  for (const Command& command : kCommands) {
    if (name == command.name) return command;
    valid_names.emplace_back(command.name);
  }
  throw InputError("unknown command `{}`; {}", name, config::format_suggestion(name, valid_names));
}

std::string format_help_footer(const Command& command, bool include_command_list) {
  std::string footer;
  if (include_command_list) {
    footer = "Commands (each accepts --help):\n";
    for (const Command& listed_command : kCommands) {
      footer += fmt::format("  {:<13}{}\n", listed_command.name, listed_command.summary);
    }
    footer += "\n--version prints the library versions and the selected instruction set.\n\n";
  }
  return footer + fmt::format("Example:\n  denoise-train {}\n", command.example_arguments);
}

}  // namespace denoise::app
