#include "data/patients/patient_table.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "core/error.h"
#include "core/hasher.h"
#include "core/text.h"
#include "data/patients/name_tokens.h"
#include "data/patients/text_table.h"

namespace denoise::data {
namespace {

using TableRows = std::vector<TableRow>;

/// Accepts floating-point notation, because NumPy writes 7 as 7.000000000000000000e+00.
std::optional<int64_t> parse_integer(const std::string& text) {
  const std::optional<double> number = parse_number(text);
  if (!number || *number != std::floor(*number) || std::abs(*number) >= 0x1p53) return std::nullopt;
  return static_cast<int64_t>(*number);
}

bool contains_digit(const std::string& text) {
  return text.find_first_of("0123456789") != std::string::npos;
}

bool is_file_name(const std::string& text) {
  if (text.find_first_not_of("0123456789/: ") == std::string::npos) return false;  // a date
  return text.find_first_of("/\\") != std::string::npos || has_file_extension(text);
}

/// "patientid" for "Patient_ID".
std::string normalize_heading(const std::string& cell) {
  std::string heading;
  for (const std::string& token : tokenize_name(cell)) heading += token;
  return heading;
}

enum class HeadingRank : uint8_t { kNone, kGeneric, kPatientName, kPatientId };

HeadingRank rank_heading(const std::string& cell) {
  static const std::set<std::string> generic_headings{"id",         "ids",  "pid",
                                                      "identifier", "name", "names"};
  static const std::set<std::string> suffixes{"",   "s",  "id",  "ids",    "uid",  "identifier",
                                              "no", "nr", "num", "number", "code", "key"};
  const std::string heading = normalize_heading(cell);
  for (const std::string prefix : {"patient", "subject", "participant", "case"}) {
    if (!heading.starts_with(prefix)) continue;
    const std::string suffix = heading.substr(prefix.size());
    if (suffixes.contains(suffix)) return HeadingRank::kPatientId;
    if (suffix == "name" || suffix == "names") return HeadingRank::kPatientName;
  }
  return generic_headings.contains(heading) ? HeadingRank::kGeneric : HeadingRank::kNone;
}

bool is_file_column(std::span<const TableRow> rows, size_t column_index) {
  return std::ranges::all_of(
      rows, [&](const TableRow& row) { return is_file_name(row.get_cell(column_index)); });
}

/// Whether the column contains consecutive integers.
bool is_index_column(std::span<const TableRow> rows, size_t column_index) {
  const std::optional<int64_t> first_value = parse_integer(rows[0].get_cell(column_index));
  for (int64_t index = 0; first_value && index < std::ssize(rows); ++index) {
    if (parse_integer(rows[index].get_cell(column_index)) != *first_value + index) return false;
  }
  return first_value.has_value();
}

/// Whether the first row is a header although none of its headings is a known one.
bool has_unknown_header(const TableRows& rows, const std::filesystem::path& path) {
  if (rows.size() < 2) return false;
  const auto data_rows = std::span(rows).subspan(1);
  if (data_rows[0].cells.size() > 1) {
    for (size_t column_index = 0; column_index < data_rows[0].cells.size(); ++column_index) {
      const std::string cell = rows[0].get_cell(column_index);
      if (column_index == 0 && cell.empty() && !data_rows[0].cells[0].empty())
        return true;  // pandas
      if (is_file_column(data_rows, column_index) && !is_file_name(cell)) return true;
      if (is_index_column(data_rows, column_index) && !contains_digit(cell)) return true;
    }
    return false;
  }
  const std::string first_cell = to_lowercase(rows[0].cells[0]);
  const auto all_rows_match = [&](const auto& predicate) {
    return std::ranges::all_of(data_rows,
                               [&](const TableRow& row) { return predicate(row.cells[0]); });
  };
  if (contains_digit(first_cell) || !all_rows_match(contains_digit)) return false;
  if (first_cell.find("patient") != first_cell.npos || first_cell.find("id") != first_cell.npos)
    return true;
  if (!all_rows_match([](const std::string& cell) { return parse_integer(cell).has_value(); })) {
    return false;
  }
  // A misclassified row would assign each slice to its neighbor's patient.
  throw InputError(
      "{}:{}: `{:.40}` may be a header or an identifier; start the list with the header `patient`",
      path.string(), rows[0].line_number, rows[0].cells[0]);
}

/// Removes the header, and any title above it, from `rows`. Returns the header, which has no
/// cells if there is none.
TableRow extract_header(TableRows& rows, const std::filesystem::path& path) {
  constexpr int64_t kMaxHeaderRowCount = 10;
  int64_t header_row_count = std::min(kMaxHeaderRowCount, std::ssize(rows));
  const auto is_heading = [](const std::string& cell) {
    return rank_heading(cell) != HeadingRank::kNone;
  };
  // A word such as "case" is a value if the last row has it too.
  const auto is_header = [&](const TableRow& row) {
    return std::ranges::any_of(row.cells, [&](const std::string& cell) {
      return is_heading(cell) && std::ranges::count(rows.back().cells, cell) == 0;
    });
  };
  while (header_row_count > 0 && !is_header(rows[header_row_count - 1])) --header_row_count;
  if (header_row_count == 0 && has_unknown_header(rows, path)) header_row_count = 1;
  if (header_row_count == 0) return {};
  const TableRow header = rows[header_row_count - 1];
  rows.erase(rows.begin(), rows.begin() + header_row_count);
  const bool is_title = header.cells.size() == 1 && !rows.empty() && rows[0].cells.size() > 1;
  return is_title ? TableRow{} : header;
}

struct ColumnIndices {
  size_t patient = 0;
  std::optional<size_t> file;
  std::optional<size_t> slice;
};

ColumnIndices identify_columns(const TableRow& header, const TableRows& rows,
                               const std::filesystem::path& path) {
  std::set<size_t> used_column_indices;
  for (const TableRow& row : rows) {
    for (size_t column_index = 0; column_index < row.cells.size(); ++column_index) {
      if (!row.cells[column_index].empty()) used_column_indices.insert(column_index);
    }
  }
  if (used_column_indices.size() == 1 && header.cells.size() <= 1)
    return {*used_column_indices.begin(), {}, {}};
  for (size_t column_index = 0; column_index < header.cells.size(); ++column_index) {
    if (rank_heading(header.cells[column_index]) > HeadingRank::kGeneric) {
      used_column_indices.insert(column_index);
    }
  }

  ColumnIndices columns;
  std::multimap<int, size_t, std::greater<>> patient_columns_by_score;
  for (const size_t column_index : used_column_indices) {
    const std::string heading = normalize_heading(header.get_cell(column_index));
    const HeadingRank rank = rank_heading(header.get_cell(column_index));
    if (rank > HeadingRank::kGeneric) {
      patient_columns_by_score.emplace(static_cast<int>(rank), column_index);
      continue;
    }
    if (heading.starts_with("file") || is_file_column(rows, column_index)) {
      columns.file = columns.file.value_or(column_index);
    } else if (heading.starts_with("slice") || heading == "index" || heading == "idx") {
      columns.slice = column_index;
    } else if (column_index == 0 && !header.cells.empty() && heading.empty()) {
      continue;  // pandas's row labels
    } else if (is_index_column(rows, column_index)) {
      // Patient IDs can also be consecutive. A row index precedes them, so later columns score
      // higher.
      patient_columns_by_score.emplace(
          static_cast<int>(column_index) - static_cast<int>(*used_column_indices.rbegin()) - 1,
          column_index);
    } else {
      patient_columns_by_score.emplace(static_cast<int>(rank), column_index);
    }
  }
  if (patient_columns_by_score.empty() ||
      patient_columns_by_score.count(patient_columns_by_score.begin()->first) > 1) {
    const TableRow& widest_row =
        *std::ranges::max_element(rows, {}, [](const TableRow& row) { return row.cells.size(); });
    throw InputError(
        "{}:{}: the patient column is ambiguous among {} columns; add a header that names "
        "exactly one column `patient`",
        path.string(), widest_row.line_number, used_column_indices.size());
  }
  columns.patient = patient_columns_by_score.begin()->second;
  return columns;
}

/// Sorts `rows` by column `column_index` if `has_file_names` or if its values are consecutive.
void sort_by_slice(TableRows& rows, size_t column_index, bool has_file_names) {
  const auto parse_slice_index = [column_index](const TableRow& row) {
    return parse_integer(row.get_cell(column_index));
  };
  TableRows sorted_rows = rows;
  std::ranges::stable_sort(sorted_rows, {}, parse_slice_index);
  if (has_file_names || is_index_column(sorted_rows, column_index)) rows = std::move(sorted_rows);
}

int64_t parse_patient_id(const TableRow& row, size_t column_index,
                         const std::filesystem::path& path) {
  static const std::set<std::string> missing_values{"",    "na",   "n/a",  "#n/a", "<na>",
                                                    "nan", "null", "none", "-",    "?"};
  const std::string identifier = to_lowercase(row.get_cell(column_index));
  if (missing_values.contains(identifier)) {
    throw InputError("{}:{}: found `{}` in column {}, expected a patient identifier", path.string(),
                     row.line_number, row.get_cell(column_index), column_index + 1);
  }
  return parse_integer(identifier)
      .value_or(static_cast<int64_t>(Hasher().update(identifier).get_digest()));
}

}  // namespace

std::vector<PatientRow> read_patient_table(const std::filesystem::path& path) {
  TableRows rows = read_text_table(path);
  const TableRow header = extract_header(rows, path);
  if (rows.empty()) return {};
  const ColumnIndices columns = identify_columns(header, rows, path);
  if (columns.slice) sort_by_slice(rows, *columns.slice, columns.file.has_value());
  std::vector<PatientRow> table;
  table.reserve(rows.size());
  for (const TableRow& row : rows) {
    table.push_back({parse_patient_id(row, columns.patient, path),
                     columns.file ? row.get_cell(*columns.file) : "",
                     row.get_cell(columns.patient)});
  }
  return table;
}

}  // namespace denoise::data
