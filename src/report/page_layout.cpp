#include "report/page_layout.h"

#include <fstream>

#include "core/error.h"
#include "platform/files.h"
#include "report/markup.h"
#include "report/web_files.h"

namespace denoise::report {
namespace {

namespace fs = std::filesystem;

/// The first lines of web/page.html. They identify the reports of all versions and must not change.
constexpr std::string_view kPageSignature = "<!doctype html>\n<!-- A denoise-train report. -->\n";

void check_replaceable(const fs::path& path) {
  if (!fs::exists(path)) return;
  if (fs::is_regular_file(path)) {
    std::string header_bytes(kPageSignature.size(), '\0');
    std::ifstream(path).read(header_bytes.data(), std::ssize(header_bytes));
    if (header_bytes == kPageSignature || fs::is_empty(path)) return;
  }
  throw InputError("cannot overwrite {}: it is not a report; rename or delete it", path.string());
}

}  // namespace

std::string render_section(std::string_view title, const std::string& html) {
  if (html.empty()) return "";
  return fmt::format("<section>\n<h2>{}</h2>\n{}</section>\n", escape_html(title), html);
}

std::string render_collapsible(std::string_view title, const std::string& html) {
  return fmt::format("<details><summary>{}</summary>\n{}</details>\n", escape_html(title), html);
}

std::string render_note(std::string_view text) {
  return fmt::format("<p class='note'>{}</p>\n", escape_html(text));
}

std::string render_chart_grid(const std::vector<Chart>& charts) {
  std::string html = "<div class='charts'>\n";
  for (const Chart& chart : charts) html += render_svg({chart});
  return html + "</div>\n";
}

void write_page_content(const fs::path& path, const PageContent& content) {
  check_replaceable(path);
  const std::string title_html = escape_html(content.title);
  const std::string subtitle_html = escape_html(content.subtitle);
  platform::write_file_atomically(
      path,
      fmt::format(fmt::runtime(get_web_files().at("page.html")), fmt::arg("title", title_html),
                  fmt::arg("style", get_web_files().at("page.css")),
                  fmt::arg("subtitle", subtitle_html), fmt::arg("summary", content.summary_html),
                  fmt::arg("viewer", content.viewer_html),
                  fmt::arg("details", content.details_html)));
}

}  // namespace denoise::report
