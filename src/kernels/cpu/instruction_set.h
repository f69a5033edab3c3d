#pragma once

#include <string>
#include <vector>

// Process-wide selection of the SIMD instruction set that Highway dispatches to.
namespace denoise::kernels::cpu {

/// Returns the active instruction set, such as "AVX2". The default is the value of DENOISE_ISA, or
/// else the fastest supported one. Throws InputError if DENOISE_ISA is not supported.
std::string get_instruction_set();

/// Lists the instruction sets that both the build and the processor support, fastest first.
std::vector<std::string> list_instruction_sets();

/// Activates the instruction set `name` and invalidates all existing CPU kernels. Throws InputError
/// if `name` is not supported. Not thread-safe.
void set_instruction_set(const std::string& name);

}  // namespace denoise::kernels::cpu
