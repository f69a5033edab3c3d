#include "commands/eval_patients.h"

#include <spdlog/spdlog.h>

#include <map>

#include "core/error.h"
#include "data/patients/patient_ids.h"
#include "data/patients/patient_list.h"
#include "data/patients/patient_table.h"

namespace denoise::commands {
namespace {

using PatientNames = std::map<int64_t, std::string>;

/// The patients are in the order of their first slices.
std::vector<EvalPatient> group_patients(const std::vector<int64_t>& patient_ids,
                                        const PatientNames& names_by_id,
                                        std::span<const int64_t> slice_indices) {
  std::vector<EvalPatient> patients;
  std::map<int64_t, size_t> indices_by_id;
  for (size_t score_index = 0; score_index < slice_indices.size(); ++score_index) {
    const int64_t patient_id = patient_ids.at(slice_indices[score_index]);
    const auto [entry, is_new] = indices_by_id.emplace(patient_id, patients.size());
    if (is_new) patients.push_back({names_by_id.at(patient_id), {}});
    patients[entry->second].score_indices.push_back(score_index);
  }
  return patients;
}

PatientNames read_patient_names(const std::filesystem::path& list_path) {
  PatientNames names_by_id;
  for (const data::PatientRow& row : data::read_patient_table(list_path)) {
    names_by_id.emplace(row.patient_id, row.identifier);
  }
  return names_by_id;
}

}  // namespace

std::vector<EvalPatient> group_image_patients(const data::PairedStacks& stacks,
                                              const std::filesystem::path& list_path,
                                              std::span<const int64_t> slice_indices) {
  if (!list_path.empty()) {
    return group_patients(data::read_slice_patients(list_path, stacks),
                          read_patient_names(list_path), slice_indices);
  }
  const std::vector<std::string> identifiers = data::identify_patients(stacks.inputs);
  if (identifiers.empty()) return {};
  std::map<std::string, int64_t> ids_by_identifier;
  PatientNames names_by_id;
  std::vector<int64_t> stack_patient_ids;
  for (int64_t index = 0; index < std::ssize(identifiers); ++index) {
    const auto [entry, is_new] = ids_by_identifier.emplace(identifiers[index], index);
    if (is_new) names_by_id[index] = data::format_patient(entry->first, stacks.inputs[index]);
    stack_patient_ids.push_back(entry->second);
  }
  return group_patients(data::expand_to_slices(stack_patient_ids, stacks.inputs), names_by_id,
                        slice_indices);
}

std::vector<EvalPatient> group_lodopab_patients(const data::LodopabDirectory& directory,
                                                const std::string& split_name, int64_t slice_count,
                                                std::span<const int64_t> slice_indices) {
  const data::SplitFiles& files = directory.splits.at(split_name);
  if (files.patient_list_path.empty()) return {};
  try {
    const std::vector<int64_t> patient_ids = data::read_shard_patients(
        data::open_shards(directory, split_name,
                          files.observation_paths.empty() ? data::ObservationPolicy::kIgnored
                                                          : data::ObservationPolicy::kRequired),
        files.patient_list_path);
    if (std::ssize(patient_ids) != slice_count) {
      throw InputError("{} has rows for {} slices, expected {}", files.patient_list_path.string(),
                       patient_ids.size(), slice_count);
    }
    return group_patients(patient_ids, read_patient_names(files.patient_list_path), slice_indices);
  } catch (const InputError& error) {
    spdlog::warn("the patients are unknown: {}", error.what());
    return {};
  }
}

}  // namespace denoise::commands
