#include "report/sweep_report.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "report/markup.h"

namespace denoise::report {
namespace {

using OrderedJson = nlohmann::ordered_json;

/// Calls `visit(name, field)` for each column of the CSV and JSON formats.
void visit_columns(auto& row, const auto& visit) {
  visit("batch_size", row.batch_size);
  visit("status", row.status);
  visit("predicted_peak_bytes", row.predicted_peak_bytes);
  visit("peak_bytes", row.measured_peak_bytes);
  visit("slices_per_second", row.slices_per_second);
  visit("val_psnr", row.val_psnr);
  visit("error", row.error_message);
}

template <typename T>
concept Optional = requires(T field) { field.has_value(); };

OrderedJson to_json_object(const SweepRow& row) {
  OrderedJson object;
  visit_columns(row, [&object]<typename T>(const char* name, const T& field) {
    if constexpr (Optional<T>) {
      object[name] = field ? OrderedJson(*field) : OrderedJson();
    } else {
      object[name] = field;
    }
  });
  return object;
}

std::string format_csv_cell(const OrderedJson& value) {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  return quote_csv_cell(value.get<std::string>());
}

bool has_psnr(const std::vector<SweepRow>& rows) {
  return std::ranges::any_of(rows, [](const SweepRow& row) { return row.val_psnr.has_value(); });
}

/// Plots `field` / `divisor` against the batch size, for the rows in which `field` is set.
template <typename T>
Series build_sweep_series(const char* name, const std::vector<SweepRow>& rows,
                          std::optional<T> SweepRow::* field, double divisor = 1) {
  Series series{name, {}};
  for (const SweepRow& row : rows) {
    if (!(row.*field)) continue;
    series.points.push_back(
        {static_cast<double>(row.batch_size), static_cast<double>(*(row.*field)) / divisor});
  }
  return series;
}

}  // namespace

std::vector<std::vector<std::string>> format_sweep_cells(const std::vector<SweepRow>& rows) {
  const auto format_peak = [](std::optional<Bytes> peak_bytes) {
    return peak_bytes ? format_bytes(*peak_bytes) : "-";
  };
  const auto format_number = [](std::optional<double> value) {
    return value ? fmt::format("{:.2f}", *value) : "-";
  };
  std::vector<std::vector<std::string>> table{
      {"batch", "predicted peak", "measured peak", "slices/s", "PSNR (dB)", "status"}};
  for (const SweepRow& row : rows) {
    table.push_back(
        {std::to_string(row.batch_size), format_peak(row.predicted_peak_bytes),
         format_peak(row.measured_peak_bytes), format_number(row.slices_per_second),
         format_number(row.val_psnr),
         row.error_message.empty() ? row.status : row.status + ": " + row.error_message});
  }
  if (has_psnr(rows)) return table;
  constexpr int kPsnrColumnIndex = 4;
  for (std::vector<std::string>& cells : table) cells.erase(cells.begin() + kPsnrColumnIndex);
  return table;
}

std::string format_sweep_table(const std::vector<SweepRow>& rows) {
  constexpr std::array kColumnWidths{7, 16, 15, 10, 11};
  std::string table;
  for (const std::vector<std::string>& cells : format_sweep_cells(rows)) {
    for (size_t column_index = 0; column_index + 1 < cells.size(); ++column_index) {
      table += fmt::format("{:>{}}", cells[column_index], kColumnWidths.at(column_index));
    }
    table += fmt::format("  {}\n", cells.back());
  }
  return table;
}

std::string format_sweep_csv(const std::vector<SweepRow>& rows) {
  std::string csv;
  const SweepRow empty_row;
  visit_columns(empty_row,
                [&csv](const char* name, const auto&) { csv += fmt::format("{},", name); });
  csv.back() = '\n';
  for (const SweepRow& row : rows) {
    for (const OrderedJson& value : to_json_object(row)) csv += format_csv_cell(value) + ",";
    csv.back() = '\n';
  }
  return csv;
}

std::string format_sweep_json(const std::vector<SweepRow>& rows) {
  std::string serialized_rows;
  for (const SweepRow& row : rows) {
    serialized_rows += (serialized_rows.empty() ? "" : ",\n ") + serialize_sweep_row(row);
  }
  return "[" + serialized_rows + "]\n";
}

std::vector<Chart> build_sweep_charts(const std::vector<SweepRow>& rows) {
  const std::string x_label = "batch size";
  const Series measured_series =
      build_sweep_series("measured", rows, &SweepRow::measured_peak_bytes, kGiB);
  Series predicted_series =
      build_sweep_series("predicted", rows, &SweepRow::predicted_peak_bytes, kGiB);
  predicted_series.color_index = 1;
  predicted_series.is_dashed = true;
  std::vector<Chart> charts{
      {"Peak memory (GiB)", x_label, {measured_series, predicted_series}},
      {"Slices per second", x_label, {build_sweep_series("", rows, &SweepRow::slices_per_second)}}};
  if (has_psnr(rows)) {
    charts.push_back({"Validation PSNR (dB)",
                      x_label,
                      {build_sweep_series("", rows, &SweepRow::val_psnr)},
                      Chart::XScale::kLogarithmic,
                      Chart::YScale::kLinear});
  }
  return charts;
}

std::string serialize_sweep_row(const SweepRow& row) {
  // `error_message` may contain a path that is not valid UTF-8.
  return to_json_object(row).dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

SweepRow parse_sweep_row(const std::string& json_text) {
  const OrderedJson object = OrderedJson::parse(json_text);
  SweepRow row;
  visit_columns(row, [&object]<typename T>(const char* name, T& field) {
    if constexpr (Optional<T>) {
      if (!object.at(name).is_null()) field = object.at(name).get<typename T::value_type>();
    } else {
      object.at(name).get_to(field);
    }
  });
  return row;
}

}  // namespace denoise::report
