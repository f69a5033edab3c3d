#pragma once

#include <string>
#include <string_view>
#include <vector>

// Escaping and HTML primitives. All functions are thread-safe.
namespace denoise::report {

/// Escapes `text` for the content or a quoted attribute of an HTML or SVG element.
std::string escape_html(std::string_view text);

/// Quotes `text` as a CSV cell, and prevents spreadsheets from evaluating it as a formula.
std::string quote_csv_cell(std::string_view text);

struct TableRow {
  std::vector<std::string> cells;  // unescaped text
  std::string swatch_color{};      // CSS color of a swatch in the first cell; empty for no swatch
};

/// Renders an HTML table. `rows[0]` is the header row.
std::string render_table(const std::vector<TableRow>& rows, std::string_view css_class);

/// Renders a legend swatch in the CSS color `color`.
std::string render_swatch(std::string_view color);

}  // namespace denoise::report
