#include "data/patients/patient_list.h"

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/format.h"
#include "data/patients/name_tokens.h"
#include "data/patients/patient_table.h"
#include "io/dicom/series.h"

namespace denoise::data {
namespace {

namespace fs = std::filesystem;

/// The components of a path, ignoring case, leading zeros, separators and the extension.
std::vector<std::string> split_path(std::string path) {
  std::ranges::replace(path, '\\', '/');
  fs::path normalized_path = fs::path(path).lexically_normal();
  if (has_file_extension(path)) normalized_path = io::remove_extension(normalized_path);
  std::vector<std::string> components;
  for (const fs::path& component : normalized_path) {
    std::string key = join_tokens(tokenize_name(component.string()));
    if (!key.empty()) components.push_back(std::move(key));
  }
  return components;
}

/// Finds the rows of a file whose listed path has more or fewer leading directories.
class FileIndex {
 public:
  explicit FileIndex(const std::vector<PatientRow>& rows) {
    for (const PatientRow& row : rows) {
      std::vector<std::string> path = split_path(row.file_name);
      ids_by_path_[path].push_back(row.patient_id);
      for (; !path.empty(); path.erase(path.begin())) {
        ids_by_suffix_[path].push_back(row.patient_id);
      }
    }
  }

  /// The patients in the rows that name the stack or, for a DICOM series, its first file.
  [[nodiscard]] std::vector<int64_t> find_patients(const io::Stack& stack) const {
    const fs::path name = stack.relative_path.empty() ? stack.path.filename() : stack.relative_path;
    std::vector<int64_t> patient_ids = find_patients_by_path(name);
    if (!patient_ids.empty() || !fs::is_directory(stack.path)) return patient_ids;
    return find_patients_by_path(stack.relative_path /
                                 io::split_by_file(stack).front().path.filename());
  }

 private:
  [[nodiscard]] std::vector<int64_t> find_patients_by_path(const fs::path& name) const {
    std::vector<std::string> path = split_path(name.string());
    if (ids_by_suffix_.contains(path)) return ids_by_suffix_.at(path);
    for (; !path.empty(); path.erase(path.begin())) {
      if (ids_by_path_.contains(path)) return ids_by_path_.at(path);
    }
    return {};
  }

  std::map<std::vector<std::string>, std::vector<int64_t>> ids_by_path_;
  std::map<std::vector<std::string>, std::vector<int64_t>> ids_by_suffix_;
};

/// Returns the patient ID of each slice, or an empty vector if `rows` name no file of `stacks`.
std::vector<int64_t> match_file_names(const std::vector<PatientRow>& rows,
                                      const PairedStacks& stacks, const fs::path& list_path) {
  const FileIndex file_index(rows);
  std::vector<int64_t> patient_ids;
  const io::Stack* unlisted_stack = nullptr;
  for (size_t pair_index = 0; pair_index < stacks.inputs.size(); ++pair_index) {
    const io::Stack& input = stacks.inputs[pair_index];
    std::vector<int64_t> listed_ids = file_index.find_patients(input);
    if (listed_ids.empty()) listed_ids = file_index.find_patients(stacks.targets[pair_index]);
    if (listed_ids.empty()) {
      if (unlisted_stack == nullptr) unlisted_stack = &input;
      continue;
    }
    const int64_t slice_count = input.reader->get_slice_count();
    if (std::ranges::count(listed_ids, listed_ids[0]) == std::ssize(listed_ids)) {
      listed_ids.resize(slice_count, int64_t{listed_ids[0]});
    } else if (std::ssize(listed_ids) != slice_count) {
      throw InputError(
          "{} has {} rows with different patients for {}, which has {}; provide one row for each "
          "slice or file, with the file's directory",
          list_path.string(), listed_ids.size(), input.path.string(),
          format_count(slice_count, "slice"));
    }
    patient_ids.insert(patient_ids.end(), listed_ids.begin(), listed_ids.end());
  }
  // The rows of a single array may name the files from which it was stacked.
  if (unlisted_stack == nullptr || stacks.inputs.size() == 1) return patient_ids;
  throw InputError("{} has no row for {}; add one, or remove the column of file names",
                   list_path.string(), unlisted_stack->path.string());
}

std::vector<int64_t> extract_patient_ids(const std::vector<PatientRow>& rows) {
  std::vector<int64_t> patient_ids(rows.size());
  std::ranges::transform(rows, patient_ids.begin(), &PatientRow::patient_id);
  return patient_ids;
}

}  // namespace

std::vector<int64_t> read_patient_list(const fs::path& list_path) {
  return extract_patient_ids(read_patient_table(list_path));
}

std::vector<int64_t> expand_to_slices(const std::vector<int64_t>& stack_patient_ids,
                                      const std::vector<io::Stack>& stacks) {
  std::vector<int64_t> patient_ids;
  for (size_t index = 0; index < stack_patient_ids.size(); ++index) {
    patient_ids.insert(patient_ids.end(), stacks[index].reader->get_slice_count(),
                       stack_patient_ids[index]);
  }
  return patient_ids;
}

std::vector<int64_t> read_slice_patients(const fs::path& list_path, const PairedStacks& stacks) {
  const std::vector<PatientRow> rows = read_patient_table(list_path);
  if (!rows.empty() && !rows[0].file_name.empty()) {
    std::vector<int64_t> patient_ids = match_file_names(rows, stacks, list_path);
    if (!patient_ids.empty()) return patient_ids;
  }
  int64_t slice_count = 0;
  for (const io::Stack& stack : stacks.inputs) slice_count += stack.reader->get_slice_count();
  if (std::ssize(rows) == slice_count) return extract_patient_ids(rows);
  if (rows.size() == stacks.inputs.size()) {
    return expand_to_slices(extract_patient_ids(rows), stacks.inputs);
  }
  throw InputError(
      "{} has {}, but the inputs are {} in {}; provide one for each slice or file, and if the list "
      "has a header, name its column `patient`",
      list_path.string(), format_count(std::ssize(rows), "patient ID"),
      format_count(slice_count, "slice"), format_count(std::ssize(stacks.inputs), "file"));
}

}  // namespace denoise::data
