#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace denoise::data {

struct PatientRow {
  int64_t patient_id = 0;  // an integer identifier's value, or a hash of any other identifier
  std::string file_name;   // empty if the list has no such column
  std::string identifier;  // as written
};

/// Reads a list of patient identifiers, with an optional header and optional other columns. The
/// rows are in the order of a `slice` or `index` column, or else of the file. Throws InputError.
std::vector<PatientRow> read_patient_table(const std::filesystem::path& path);

}  // namespace denoise::data
