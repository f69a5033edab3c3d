#include "report/markup.h"

#include <spdlog/fmt/fmt.h>

namespace denoise::report {

std::string escape_html(std::string_view text) {
  constexpr std::string_view kSpecialCharacters = "<>&\"'";
  std::string escaped_text;
  escaped_text.reserve(text.size());
  for (const char character : text) {
    if (kSpecialCharacters.find(character) == std::string_view::npos) {
      escaped_text += character;
    } else {
      escaped_text += fmt::format("&#{};", int{character});
    }
  }
  return escaped_text;
}

std::string quote_csv_cell(std::string_view text) {
  const bool has_formula_prefix = text.find_first_of("=+-@\t\r\n") == 0;
  std::string cell = has_formula_prefix ? "\"'" : "\"";
  for (const char character : text) cell.append(character == '"' ? 2 : 1, character);
  return cell + '"';
}

std::string render_table(const std::vector<TableRow>& rows, std::string_view css_class) {
  std::string html = fmt::format("<div class='scroll'><table class='{}'>\n", css_class);
  for (const TableRow& row : rows) {
    const char* cell_tag = &row == rows.data() ? "th" : "td";
    std::string swatch = row.swatch_color.empty() ? "" : render_swatch(row.swatch_color);
    html += "<tr>";
    for (const std::string& cell : row.cells) {
      html += fmt::format("<{0}>{1}{2}</{0}>", cell_tag, swatch, escape_html(cell));
      swatch.clear();
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string render_swatch(std::string_view color) {
  return fmt::format("<i class='swatch' style='background:{}'></i>", color);
}

}  // namespace denoise::report
