#include "report/preview_collector.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "inference/tensor_span.h"
#include "metrics/image_quality.h"
#include "training/footprint.h"

namespace denoise::report {

void PreviewCollector::add_batch(const training::ValidationEvent& event) {
  if (event.first_slice_index == 0) previews_.clear();
  const int64_t preview_count =
      std::min<int64_t>(training::kPreviewSliceCount, event.total_slice_count);
  for (int64_t local_index = 0;
       local_index < event.slice_count && std::ssize(previews_) < preview_count; ++local_index) {
    // Each preview is the center of one of `preview_count` equal intervals.
    const int64_t slice_index = event.first_slice_index + local_index;
    const int64_t next_preview_index =
        (2 * std::ssize(previews_) + 1) * event.total_slice_count / (2 * preview_count);
    if (slice_index < next_preview_index) continue;

    const Extent extent{static_cast<int>(event.inputs->size(2)),
                        static_cast<int>(event.inputs->size(3))};
    const auto get_slice = [&](const at::Tensor* batch) {
      return inference::get_pixels((*batch)[local_index]);
    };
    const auto format_psnr = [&](const at::Tensor* batch) {
      const auto psnr = metrics::compute_psnr(get_slice(batch), get_slice(event.targets));
      return psnr ? fmt::format("{:.2f} dB", *psnr) : "";
    };
    Preview& preview = previews_.emplace_back(create_preview(
        fmt::format("{} of {}", slice_index + 1, event.total_slice_count), extent,
        get_slice(event.inputs), get_slice(event.outputs), get_slice(event.targets)));
    preview.input.caption = format_psnr(event.inputs);
    preview.output.caption = format_psnr(event.outputs);
  }
}

std::vector<EncodedSlice> PreviewCollector::encode_slices(bool is_hounsfield) const {
  std::vector<EncodedSlice> slices;
  slices.reserve(previews_.size());
  for (const Preview& preview : previews_) slices.push_back(encode_preview(preview, is_hounsfield));
  return slices;
}

PngImage PreviewCollector::render_middle_slice(bool is_hounsfield) const {
  Preview preview = previews_.at(previews_.size() / 2);
  preview.input.caption.insert(0, "Input ");
  preview.output.caption.insert(0, "Output ");
  preview.target.caption = "Target";
  std::vector<Panel> panels;
  for (Panel* panel : {&preview.input, &preview.output, &preview.target}) {
    panels.push_back(std::move(*panel));
  }
  return render_image_grid(panels, preview.extent, is_hounsfield);
}

}  // namespace denoise::report
