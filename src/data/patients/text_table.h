#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace denoise::data {

struct TableRow {
  int line_number = 0;
  std::vector<std::string> cells;  // unquoted and trimmed, without trailing empty ones

  /// Returns an empty string if `column_index` >= cells.size().
  [[nodiscard]] std::string get_cell(size_t column_index) const {
    return column_index < cells.size() ? cells[column_index] : "";
  }
};

/// Reads delimited text as editors, NumPy, pandas and spreadsheets save it. Skips empty rows and
/// `#` comments. Throws InputError.
std::vector<TableRow> read_text_table(const std::filesystem::path& path);

}  // namespace denoise::data
