#pragma once

#include <cstdint>

#include "data/dataset.h"
#include "data/options.h"

namespace denoise::data {

enum class PairUsage : uint8_t { kEvaluation, kTraining };

/// Throws InputError if a sample of `dataset` is misordered, displaced, or on two intensity scales.
/// For training, also if targets equal their inputs or are noisier, if one image of a pair is
/// constant, or if a pixel is an outlier; `dataset.outlier_limits` is then set. Does nothing unless
/// `options.check_pairs` is true and the channel counts are equal. Ignores `dataset.subset`. For
/// training, `dataset` must have neither a subset nor an adjacency.
void check_pairs(Dataset& dataset, const DataOptions& options, PairUsage usage);

}  // namespace denoise::data
