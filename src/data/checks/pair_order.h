#pragma once

#include "io/slice_reader.h"

namespace denoise::data {

/// Samples pairs, and throws InputError if their inputs correlate significantly better with other
/// or reoriented targets than with the paired ones. Noise lowers all correlations equally.
void check_pair_order(const io::SliceReader& inputs, const io::SliceReader& targets);

}  // namespace denoise::data
