#include "report/slice_viewer.h"

#include <spdlog/fmt/fmt.h>

#include <map>
#include <string_view>

#include "report/image_grid.h"
#include "report/markup.h"
#include "report/web_files.h"

namespace denoise::report {
namespace {

/// Deduplicates encoded images, because runs on the same data have identical inputs and targets.
class ImageTable {
 public:
  /// Returns the index of `encoded_pixels`, which must outlive this table.
  size_t add_image(std::string_view encoded_pixels) {
    const auto [entry, is_new] = index_by_image_.emplace(encoded_pixels, index_by_image_.size());
    if (is_new) {
      html_ += fmt::format("<template class='image'>{}</template>\n", escape_html(encoded_pixels));
    }
    return entry->second;
  }

  [[nodiscard]] const std::string& get_html() const { return html_; }

 private:
  std::map<std::string_view, size_t> index_by_image_;
  std::string html_;
};

std::string render_slice_data(const EncodedSlice& slice, ImageTable& image_table) {
  const size_t input_index = image_table.add_image(slice.input);
  const size_t output_index = image_table.add_image(slice.output);
  const std::string target_index =
      slice.target.empty() ? "" : std::to_string(image_table.add_image(slice.target));
  return fmt::format(
      "<data data-label='{}' data-height='{}' data-width='{}' data-offset='{}' data-scale='{}' "
      "data-input-index='{}' data-output-index='{}' data-target-index='{}' data-input-psnr='{}' "
      "data-output-psnr='{}'></data>\n",
      escape_html(slice.label), slice.extent.height, slice.extent.width, slice.offset, slice.scale,
      input_index, output_index, target_index, escape_html(slice.input_psnr),
      escape_html(slice.output_psnr));
}

}  // namespace

std::string render_slice_viewer(std::string_view title, std::span<const ViewerRun> runs) {
  ImageTable image_table;
  std::string slices_html;
  for (const ViewerRun& run : runs) {
    slices_html += fmt::format(
        "<div class='run' data-name='{}' data-caption='{}' data-is-hounsfield='{}' "
        "data-is-paired='{}'>\n",
        escape_html(run.name), escape_html(run.caption), run.is_hounsfield, run.is_paired);
    for (const EncodedSlice& slice : run.slices) {
      slices_html += render_slice_data(slice, image_table);
    }
    slices_html += "</div>\n";
  }
  if (slices_html.empty()) return "";

  std::string windows_html;
  for (const DisplayWindow& window : kDisplayWindows) {
    windows_html += fmt::format("<option data-level='{}' data-width='{}'>{}</option>",
                                window.level_hu, window.width_hu, window.name);
  }
  return fmt::format(fmt::runtime(get_web_files().at("viewer.html")),
                     fmt::arg("title", escape_html(title)), fmt::arg("windows", windows_html),
                     fmt::arg("slices", slices_html), fmt::arg("images", image_table.get_html()),
                     fmt::arg("script", get_web_files().at("viewer.js")));
}

}  // namespace denoise::report
