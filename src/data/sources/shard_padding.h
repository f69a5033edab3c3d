#pragma once

#include <cstdint>
#include <filesystem>

#include "io/format.h"

// LoDoPaB-CT's generator declares 128 rows in every shard and does not truncate the last
// ground-truth shard of a split. The rows that it never wrote read as the fill value, 0 or NaN.
namespace denoise::data {

/// Removes the trailing rows that contain only the fill value, and returns whether there were any.
/// Affects only an HDF5 dataset `data` of 128 images or sinograms of LoDoPaB-CT's size.
bool trim_padding(io::Stack& stack);

/// Removes the padding of `target`, and the same rows of `input` if it has them. A blank target
/// slice is kept if `input` is shorter than `target` and has a slice for it. Does nothing if the
/// slice counts cannot be matched by removing padding.
void trim_pair_padding(io::Stack& input, io::Stack& target);

/// Removes the rows from `slice_count` on. Throws InputError, naming `count_source_path` as the
/// file that determines the count, if `stack` is shorter or one of those rows contains data.
void trim_to_count(io::Stack& stack, int64_t slice_count,
                   const std::filesystem::path& count_source_path);

}  // namespace denoise::data
