#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "io/slice_reader.h"

// Finds slices with identical pixels. A 4 x 4 center crop of each slice is hashed first; the full
// slice is read only if that hash equals another slice's. Blank slices, which have at most two
// distinct values (air and padding), are never duplicates.
namespace denoise::data {

/// Returns for each slice the index of the first slice that is identical to it.
std::vector<int32_t> find_first_occurrences(const io::SliceReader& slices);

struct Overlap {
  int64_t validation_index = 0;  // of the first duplicate
  int64_t training_index = 0;
  int64_t slice_count = 0;  // of validation slices that are duplicates
};

std::optional<Overlap> find_overlap(const io::SliceReader& training_slices,
                                    const io::SliceReader& validation_slices);

}  // namespace denoise::data
