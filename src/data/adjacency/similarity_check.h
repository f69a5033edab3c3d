#pragma once

#include <cstdint>
#include <span>

#include "data/adjacency/slice_adjacency.h"

namespace denoise::data {

/// Compares a sample of the slices `indices` with their next slices. Throws InputError if over a
/// third are dissimilar, and not much more similar than a distant slice of the series, as in
/// shuffled data.
void check_neighbor_similarity(const io::SliceReader& slices, const SliceAdjacency& adjacency,
                               std::span<const int64_t> indices);

}  // namespace denoise::data
