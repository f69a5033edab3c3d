#include "data/patients/text_table.h"

#include <algorithm>
#include <string_view>

#include "core/error.h"
#include "data/patients/name_tokens.h"
#include "platform/files.h"

namespace denoise::data {
namespace {

/// Returns the content of `path` as UTF-8. Excel's "Unicode Text" and PowerShell's redirection
/// write UTF-16 with a byte order mark.
std::string read_text_file(const std::filesystem::path& path) {
  std::string text = platform::read_file(path);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    const size_t high_byte_index = text[0] == '\xFF' ? 1 : 0;
    std::u16string code_units;
    for (size_t index = 2; index + 1 < text.size(); index += 2) {
      code_units +=
          static_cast<char16_t>(static_cast<uint8_t>(text[index + high_byte_index]) << 8U |
                                static_cast<uint8_t>(text[index + 1 - high_byte_index]));
    }
    text = std::filesystem::path(code_units).string();  // converts to UTF-8
  }
  if (text.find('\0') != std::string::npos) {
    throw InputError("{} is not a text file; save it as CSV UTF-8", path.string());
  }
  return text;
}

/// Strips whitespace, quotes and delimiters from both ends of `cell`. Spreadsheets pad rows with
/// the delimiters of empty columns.
std::string trim_cell(std::string cell) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  for (size_t index = 0; (index = cell.find(kNoBreakSpace, index)) != cell.npos;) {
    cell.replace(index, kNoBreakSpace.size(), " ");
  }
  constexpr std::string_view kPadding = " \t\"',;";
  cell.erase(0, cell.find_first_not_of(kPadding));
  cell.erase(cell.find_last_not_of(kPadding) + 1);
  return cell;
}

/// With `delimiter` '\n', each row has one cell.
std::vector<TableRow> parse_rows(std::string_view text, char delimiter) {
  std::vector<TableRow> rows;
  TableRow row{1, {}};
  std::string cell;
  int line_number = 1;
  bool is_quoted = false;
  for (size_t index = 0; index <= text.size(); ++index) {
    if (text.substr(index).starts_with("\r\n") || text.substr(index).starts_with("\r\r\n")) {
      continue;
    }
    const char character = index < text.size() ? text[index] : '\n';
    const bool ends_line = character == '\n' || character == '\r';
    line_number += ends_line ? 1 : 0;
    if (character == '"' && (is_quoted || cell.empty() || text[index - 1] == '"')) {
      if (!is_quoted && index > 0 && text[index - 1] == '"') cell += '"';  // an escaped quote
      is_quoted = !is_quoted;
    } else if ((!is_quoted && (ends_line || character == delimiter)) || index == text.size()) {
      if (delimiter != ' ' || !cell.empty()) row.cells.push_back(trim_cell(cell));
      cell.clear();
      if (!ends_line) continue;
      while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
      // Excel reads its delimiter from a first line `sep=;`.
      if (!row.cells.empty() && !row.cells[0].starts_with('#') &&
          !row.cells[0].starts_with("sep=")) {
        rows.push_back(row);
      }
      row = {line_number, {}};
    } else {
      cell += character;
    }
  }
  return rows;
}

/// The delimiter that occurs in the most lines.
char detect_delimiter(const std::vector<TableRow>& lines) {
  char delimiter = '\n';
  int64_t max_line_count = 0;
  for (const char candidate : {'\t', ';', '|', ','}) {
    const int64_t line_count = std::ranges::count_if(lines, [candidate](const TableRow& line) {
      return line.cells[0].find(candidate) != std::string::npos;
    });
    if (line_count <= max_line_count) continue;
    delimiter = candidate;
    max_line_count = line_count;
  }
  if (max_line_count > 0 || lines.empty()) return delimiter;
  // A space separates columns after a number or a file name, but not within "Jane Doe".
  const std::string& last_line = lines.back().cells[0];
  const std::string first_word = last_line.substr(0, last_line.find(' '));
  const bool is_number_or_file_name =
      first_word.find_first_not_of("0123456789") == std::string::npos ||
      has_file_extension(first_word);
  return is_number_or_file_name && first_word != last_line ? ' ' : '\n';
}

}  // namespace

std::vector<TableRow> read_text_table(const std::filesystem::path& path) {
  const std::string text = read_text_file(path);
  return parse_rows(text, detect_delimiter(parse_rows(text, '\n')));
}

}  // namespace denoise::data
