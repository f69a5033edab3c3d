#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "report/chart.h"

// The elements that all pages share. Arguments named `html` are markup, and all others are
// unescaped text. All functions are thread-safe.
namespace denoise::report {

struct PageContent {
  std::string title;
  std::string subtitle;
  std::string summary_html;
  std::string details_html;
  std::string viewer_html{};  // between the summary and the details
};

/// Returns an empty string if `html` is empty.
std::string render_section(std::string_view title, const std::string& html);
std::string render_collapsible(std::string_view title, const std::string& html);
std::string render_note(std::string_view text);
std::string render_chart_grid(const std::vector<Chart>& charts);

/// Atomically writes a self-contained HTML file. Throws InputError if `path` exists and is neither
/// a report nor an empty file.
void write_page_content(const std::filesystem::path& path, const PageContent& content);

}  // namespace denoise::report
