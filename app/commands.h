#pragma once

#include "command_line.h"
#include "distributed/mpi_communicator.h"

// The entry point of each command, listed in command_table.cpp. Each parses its arguments and calls
// the `commands` library. Errors are exceptions, which main.cpp converts to exit statuses.
namespace denoise::app {

/// Runs on every rank; `mpi_communicator` is null if only one process was launched. All other
/// commands run in a single process.
void run_train(CommandLine& command_line, distributed::MpiCommunicator* mpi_communicator);

void run_demo(CommandLine& command_line);
void run_init(CommandLine& command_line);
void run_settings(CommandLine& command_line);
void run_plan(CommandLine& command_line);
void run_bench(CommandLine& command_line);
void run_sweep(CommandLine& command_line);
void run_report(CommandLine& command_line);
void run_explain(CommandLine& command_line);
void run_reconstruct(CommandLine& command_line);
void run_simulate(CommandLine& command_line);
void run_eval(CommandLine& command_line);
void run_apply(CommandLine& command_line);
void run_bench_data(CommandLine& command_line);

void print_version();

}  // namespace denoise::app
