#include "inference/extent_check.h"

#include <set>

#include "core/error.h"

namespace denoise::inference {

void check_image_extents(const graph::Graph& graph, const io::SliceReader& images) {
  std::set<Extent> checked_extents;
  for (int64_t slice_index = 0; slice_index < images.get_slice_count(); ++slice_index) {
    const Extent extent = images.get_slice_extent(slice_index);
    if (!checked_extents.insert(extent).second) continue;
    try {
      static_cast<void>(graph.infer_extents(extent));
    } catch (const InputError& error) {
      throw InputError("{} has extent {} x {}, which the network does not support: {}",
                       images.describe_slice(slice_index), extent.height, extent.width,
                       error.what());
    }
  }
}

}  // namespace denoise::inference
