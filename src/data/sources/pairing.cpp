#include "data/sources/pairing.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "core/error.h"
#include "core/format.h"
#include "data/patients/name_tokens.h"
#include "data/patients/patient_ids.h"
#include "data/sources/shard_padding.h"
#include "io/dicom/series.h"
#include "io/hdf5/reader.h"

namespace denoise::data {
namespace {

using io::Collection;
using io::Stack;
/// One key per stack. Stacks with equal keys are paired.
using PairingKeys = std::vector<std::string>;
using NameTokens = std::vector<std::string>;

/// The names without extensions. "scan.001" keeps its suffix, which is not a format extension.
PairingKeys compute_name_keys(const Collection& collection) {
  PairingKeys keys;
  for (const Stack& stack : collection.get_stacks()) {
    std::filesystem::path name = collection.strip_pattern(stack.relative_path);
    const bool is_format_extension =
        std::ranges::count(stack.format->extensions, io::get_lowercase_extension(name)) > 0;
    const bool has_digit =
        name.extension().string().find_first_of("0123456789") != std::string::npos;
    keys.push_back(is_format_extension || !has_digit ? io::remove_extension(name) : name);
  }
  return keys;
}

std::string join_number_tokens(const std::string& name) {
  NameTokens tokens = tokenize_name(name);
  std::erase_if(tokens, [](const std::string& token) { return !is_number_token(token); });
  return join_tokens(tokens);
}

/// Returns the numbers in each name: "3 17 " for both p3/low_017.png and p3/full17.tif.
PairingKeys compute_number_keys(const Collection& collection) {
  PairingKeys keys = compute_name_keys(collection);
  std::ranges::transform(keys, keys.begin(), join_number_tokens);
  return keys;
}

/// Removes each token that all names have at the same index.
void remove_common_tokens(std::vector<NameTokens>& names) {
  for (size_t index = names[0].size(); index-- > 0;) {
    const bool is_common = std::ranges::all_of(names, [&](const NameTokens& name) {
      return index < name.size() && name[index] == names[0][index];
    });
    if (!is_common) continue;
    for (NameTokens& name : names) name.erase(name.begin() + static_cast<int64_t>(index));
  }
}

/// Returns the tokens in which the names differ: "7 " for 0007_sigma25.png.
PairingKeys compute_distinguishing_keys(PairingKeys keys) {
  std::vector<NameTokens> names(keys.size());
  std::ranges::transform(keys, names.begin(), tokenize_name);
  for (int pass_index = 0; pass_index < 2; ++pass_index) {  // from the front, then from the back
    remove_common_tokens(names);
    for (NameTokens& name : names) std::ranges::reverse(name);
  }
  std::ranges::transform(names, keys.begin(), join_tokens);
  return keys;
}

PairingKeys compute_token_keys(const Collection& collection) {
  return compute_distinguishing_keys(compute_name_keys(collection));
}

/// Returns the patient ID for a DICOM series, whose slice positions confirm the pairing, and the
/// name key for any other stack.
PairingKeys compute_patient_keys(const Collection& collection) {
  PairingKeys keys = compute_name_keys(collection);
  const std::vector<std::string> patient_ids = identify_patients(collection.get_stacks());
  for (size_t index = 0; index < keys.size(); ++index) {
    if (collection.get_stacks()[index].positions.empty()) continue;
    keys[index] = patient_ids.empty() ? "" : patient_ids[index];
  }
  return keys;
}

/// Appends the slice count and the first position to each patient key, to distinguish several
/// series of one patient.
PairingKeys compute_position_keys(const Collection& collection) {
  PairingKeys keys = compute_patient_keys(collection);
  for (size_t index = 0; index < keys.size(); ++index) {
    const auto& positions = collection.get_stacks()[index].positions;
    if (positions.empty()) continue;
    keys[index] += fmt::format(" {}", positions.size());
    for (const double coordinate_mm : positions[0]) {
      keys[index] += fmt::format(" {}", std::llround(coordinate_mm));
    }
  }
  return keys;
}

/// The result of pairing two collections by one kind of key.
class Matching {
 public:
  Matching(const Collection& inputs, const Collection& targets,
           PairingKeys (*compute_keys)(const Collection&)) {
    const PairingKeys input_keys = compute_keys(inputs);
    const PairingKeys target_keys = compute_keys(targets);
    const StackMap input_stacks_by_key = index_stacks(inputs, input_keys);
    const StackMap target_stacks_by_key = index_stacks(targets, target_keys);
    counterparts = find_counterparts(inputs, input_keys, targets, target_stacks_by_key);
    find_counterparts(targets, target_keys, inputs, input_stacks_by_key);
  }

  std::vector<const Stack*> counterparts;  // of the inputs
  int64_t error_count = 0;
  std::string first_error;

 private:
  using StackMap = std::map<std::string, const Stack*>;

  StackMap index_stacks(const Collection& collection, const PairingKeys& keys) {
    StackMap stacks;
    for (size_t index = 0; index < keys.size(); ++index) {
      const Stack& stack = collection.get_stacks()[index];
      const auto [entry, is_new] = stacks.emplace(keys[index], &stack);
      if (is_new) continue;
      add_error(fmt::format("{} and {} would have the same counterpart",
                            entry->second->path.string(), stack.path.string()));
    }
    return stacks;
  }

  std::vector<const Stack*> find_counterparts(const Collection& collection, const PairingKeys& keys,
                                              const Collection& other_collection,
                                              const StackMap& other_stacks_by_key) {
    std::vector<const Stack*> matches;
    for (size_t index = 0; index < keys.size(); ++index) {
      if (const auto match = other_stacks_by_key.find(keys[index]);
          match != other_stacks_by_key.end()) {
        matches.push_back(match->second);
      } else {
        add_error(fmt::format("{} has no counterpart in {}",
                              collection.get_stacks()[index].path.string(),
                              other_collection.get_path().string()));
      }
    }
    return matches;
  }

  void add_error(std::string message) {
    if (error_count++ == 0) first_error = std::move(message);
  }
};

std::vector<const Stack*> match_stacks(const Collection& inputs, const Collection& targets) {
  const int64_t input_count = std::ssize(inputs.get_stacks());
  const int64_t target_count = std::ssize(targets.get_stacks());
  if (input_count == 1 && target_count == 1) return {&targets.get_stacks().front()};
  Matching best_matching(inputs, targets, compute_name_keys);
  for (const auto compute_keys :
       {compute_number_keys, compute_token_keys, compute_patient_keys, compute_position_keys}) {
    if (best_matching.error_count == 0) break;
    Matching matching(inputs, targets, compute_keys);
    if (matching.error_count < best_matching.error_count) best_matching = std::move(matching);
  }
  if (best_matching.error_count == 0) return best_matching.counterparts;
  throw InputError("{}; found {} and {}, which are paired by name", best_matching.first_error,
                   format_count(input_count, "input file"),
                   format_count(target_count, "target file"));
}

void check_positions(const Stack& input, const Stack& target) {
  constexpr double kMaxDistanceMm = 0.1;
  const int64_t slice_count = std::min(std::ssize(input.positions), std::ssize(target.positions));
  for (int64_t index = 0; index < slice_count; ++index) {
    const auto& [x, y, z] = input.positions[index];
    const auto& [target_x, target_y, target_z] = target.positions[index];
    const double distance = std::hypot(x - target_x, y - target_y, z - target_z);
    if (distance <= kMaxDistanceMm) continue;
    throw InputError(
        "{} is {:.1f} mm from {}, expected at most {} mm; DICOM and NIfTI slices are paired by "
        "position",
        input.reader->describe_slice(index), distance, target.reader->describe_slice(index),
        kMaxDistanceMm);
  }
}

void check_slice_order(const Stack& stack) {
  const std::optional<int64_t> index = io::find_unordered_slice(stack);
  if (!index) return;
  throw InputError(
      "{} and {} have the same position and no attribute that orders them, so their counterparts "
      "are ambiguous; use one directory per acquisition, or set Acquisition Number",
      stack.reader->describe_slice(*index), stack.reader->describe_slice(*index + 1));
}

/// For HDF5 files with one dataset per sample, throws InputError if the dataset names of `input`
/// and `target` do not correspond.
void check_sample_names(const Stack& input, const Stack& target) {
  const std::vector<std::string> input_names = io::list_sample_names(input);
  const std::vector<std::string> target_names = io::list_sample_names(target);
  if (input_names.empty() || target_names.empty()) return;
  const PairingKeys input_keys = compute_distinguishing_keys(input_names);
  const PairingKeys target_keys = compute_distinguishing_keys(target_names);
  const auto index = std::ranges::mismatch(input_keys, target_keys).in1 - input_keys.begin();
  if (index == std::ssize(input_keys)) return;
  throw InputError(
      "`{}` in {} would pair with `{}` in {}; use the same dataset names in both files",
      input_names[index], input.path.string(), target_names[index], target.path.string());
}

void check_compatible(const Stack& input, const Stack& target) {
  if (input.reader->get_slice_count() != target.reader->get_slice_count()) {
    throw InputError("{} has {} but {} has {}; expected one target per input", input.path.string(),
                     format_count(input.reader->get_slice_count(), "slice"), target.path.string(),
                     target.reader->get_slice_count());
  }
  check_sample_names(input, target);
  for (int64_t index = 0; index < input.reader->get_slice_count(); ++index) {
    const Extent extent = input.reader->get_slice_extent(index);
    const Extent target_extent = target.reader->get_slice_extent(index);
    if (extent == target_extent) continue;
    throw InputError("{} has slices of {} x {} but {} has {} x {} (slice {}); {}",
                     input.path.string(), extent.height, extent.width, target.path.string(),
                     target_extent.height, target_extent.width, index,
                     extent == Extent{target_extent.width, target_extent.height}
                         ? "check whether one of them is transposed"
                         : "expected equal sizes");
  }
  check_positions(input, target);
  std::error_code ignored_error;
  if (input.member == target.member &&
      std::filesystem::equivalent(input.path, target.path, ignored_error)) {
    throw InputError("{} is both input and target; select an array in it with FILE:NAME",
                     input.path.string());
  }
}

}  // namespace

PairedStacks pair_stacks(const Collection& inputs, const Collection& targets,
                         SelectionVersion selection_version) {
  PairedStacks stacks{inputs.get_stacks(), {}};
  for (const Stack* counterpart : match_stacks(inputs, targets)) {
    Stack& input = stacks.inputs[stacks.targets.size()];
    Stack& target = stacks.targets.emplace_back(*counterpart);
    // kV1 counts padding that is in both stacks as slices.
    const bool is_v1 = selection_version == SelectionVersion::kV1;
    if (!is_v1 || input.reader->get_slice_count() != target.reader->get_slice_count()) {
      trim_pair_padding(input, target);
    }
    check_compatible(input, target);
    if (is_v1) continue;
    check_slice_order(input);
    check_slice_order(target);
  }
  return stacks;
}

}  // namespace denoise::data
