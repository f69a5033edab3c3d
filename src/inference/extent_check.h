#pragma once

#include "graph/graph.h"
#include "io/slice_reader.h"

namespace denoise::inference {

/// Throws InputError, naming the slice, if `graph` does not accept the extent of a slice of
/// `images`. Reads no pixels.
void check_image_extents(const graph::Graph& graph, const io::SliceReader& images);

}  // namespace denoise::inference
