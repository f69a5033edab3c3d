#include "data/patients/patient_ids.h"

#include <algorithm>
#include <regex>
#include <set>

#include "data/patients/name_tokens.h"
#include "io/dicom/series.h"
#include "io/file_listing.h"

namespace denoise::data {
namespace {

namespace fs = std::filesystem;

/// Removes the words that describe a split or an acquisition: "L067_quarter_3mm" yields "l 67 ".
std::string remove_descriptors(const std::string& directory_name) {
  static const std::set<std::string> descriptors{
      "train", "training", "val",    "valid",   "validation", "test", "testing",
      "dose",  "full",     "half",   "quarter", "low",        "high", "fd",
      "qd",    "sharp",    "smooth", "soft",    "kernel"};
  const std::vector<std::string> tokens = tokenize_name(directory_name);
  std::string directory_key;
  for (size_t index = 0; index < tokens.size(); ++index) {
    const bool has_next = index + 1 < tokens.size();
    if (has_next && (tokens[index] == "sigma" || tokens[index + 1] == "mm")) {
      ++index;
    } else if (!descriptors.contains(tokens[index])) {
      directory_key += tokens[index] + ' ';
    }
  }
  return directory_key;
}

/// The directories between the collection's root and a stack's files. A NIfTI volume is one scan,
/// so its name counts as a directory, like that of a DICOM series.
fs::path get_patient_path(const io::Stack& stack) {
  if (fs::is_directory(stack.path)) return stack.relative_path;
  const bool is_nifti_volume = stack.format != nullptr && stack.format->name == "NIfTI" &&
                               stack.reader->get_slice_count() > 1;
  return is_nifti_volume ? io::remove_extension(stack.relative_path)
                         : stack.relative_path.parent_path();
}

std::vector<std::string> list_directory_keys(const io::Stack& stack) {
  std::vector<std::string> keys;
  for (const fs::path& name : get_patient_path(stack)) {
    std::string key = remove_descriptors(name.string());
    if (!key.empty()) keys.push_back(std::move(key));
  }
  return keys;
}

/// Whether a directory key is the name of a scanner's reconstruction kernel, such as B30f or Br40.
bool is_kernel_name(const std::string& key) {
  static const std::regex pattern("/([bdhiu]|b[flrv]|hr|qr) [1-9][0-9] ([fsdh] )?");
  return std::regex_match(key, pattern);
}

/// Returns a directory key per stack, or an empty vector if no directory distinguishes `stacks`.
std::vector<std::string> identify_by_directory(const std::vector<io::Stack>& stacks) {
  std::vector<std::vector<std::string>> keys_by_stack(stacks.size());
  std::ranges::transform(stacks, keys_by_stack.begin(), list_directory_keys);
  std::vector<std::string> kernel_keys;  // could also be patients, if no deeper level differs
  for (size_t level = 0;; ++level) {
    std::vector<std::string> keys;
    keys.reserve(keys_by_stack.size());
    for (const auto& stack_keys : keys_by_stack) {
      keys.push_back(level < stack_keys.size() ? "/" + stack_keys[level] : "/");
    }
    if (std::ranges::count(keys, keys.front()) == std::ssize(keys)) {
      if (keys.front() == "/") return kernel_keys;
    } else if (kernel_keys.empty() && std::ranges::all_of(keys, is_kernel_name)) {
      kernel_keys = std::move(keys);
    } else {
      return keys;
    }
  }
}

}  // namespace

std::vector<std::string> identify_patients(const std::vector<io::Stack>& stacks) {
  if (stacks.empty()) return {};
  std::vector<std::string> patient_ids(stacks.size());
  std::ranges::transform(stacks, patient_ids.begin(), io::get_patient_id);
  std::set<std::string> distinct_ids(patient_ids.begin(), patient_ids.end());
  const bool has_missing_id = distinct_ids.erase("") > 0;
  if (distinct_ids.size() > 1 && !has_missing_id) return patient_ids;

  std::vector<std::string> directory_keys = identify_by_directory(stacks);
  if (distinct_ids.size() > 1) {
    for (size_t index = 0; index < patient_ids.size(); ++index) {
      if (patient_ids[index].empty()) {
        patient_ids[index] = directory_keys.empty() ? "/" : directory_keys[index];
      }
    }
    return patient_ids;
  }
  return directory_keys.empty() && !has_missing_id ? patient_ids : directory_keys;
}

std::string format_patient(const std::string& identifier, const io::Stack& stack) {
  for (const fs::path& name : get_patient_path(stack)) {
    if ("/" + remove_descriptors(name.string()) == identifier) return name;
  }
  return identifier;
}

}  // namespace denoise::data
