#include "commands/simulate_splits.h"

#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <map>
#include <regex>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "data/patients/patient_ids.h"
#include "io/dicom/series.h"
#include "io/file_listing.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

/// Words that may accompany a split name without changing its meaning.
constexpr const char* kGenericWords =
    "(sets?|data|datasets?|split|part|images?|imgs?|slices|scans|series|volumes|cases|patients|"
    "ct|dicom|out)";

struct SplitAliases {
  const char* split_name;
  const char* words;
  const char* ambiguous_words;  // match only in an exact name: imagesTs, but not breath_hold
};

constexpr std::array<SplitAliases, 3> kSplitAliases{{
    {"train", "train|training", "tr"},
    {"validation", "val|valid|validate|validation|validating", "dev|eval|evaluation"},
    {"test", "test|tests|testing|holdout|heldout", "ts|hold|held"},
}};

/// The splits that one file or directory name refers to.
struct SplitMatch {
  std::string name;
  std::set<std::string> split_names{};
  bool is_exact = true;  // every word is an alias, a generic word or a single letter

  [[nodiscard]] bool is_unique() const { return split_names.size() == 1; }
};

SplitMatch match_split_aliases(const std::string& name) {
  static const std::regex word_pattern("[A-Z]?[a-z]+|[A-Z]+(?![a-z])");  // also splits camel case
  static const std::regex generic_pattern(fmt::format("{}+|[a-z]", kGenericWords));
  static const auto alias_patterns = [] {
    std::vector<std::pair<std::regex, std::regex>> patterns;
    patterns.reserve(kSplitAliases.size());
    for (const SplitAliases& aliases : kSplitAliases) {
      patterns.emplace_back(fmt::format("({}){}*", aliases.words, kGenericWords),
                            fmt::format("({}){}*", aliases.ambiguous_words, kGenericWords));
    }
    return patterns;
  }();
  SplitMatch match{name};
  std::set<std::string> ambiguous_split_names;
  for (std::sregex_iterator word_iterator(name.begin(), name.end(), word_pattern), end;
       word_iterator != end; ++word_iterator) {
    const std::string word = to_lowercase(word_iterator->str());
    bool is_known_word = std::regex_match(word, generic_pattern);
    for (size_t split_index = 0; split_index < kSplitAliases.size(); ++split_index) {
      const auto& [alias_pattern, ambiguous_pattern] = alias_patterns[split_index];
      const bool is_alias = std::regex_match(word, alias_pattern);
      if (!is_alias && !std::regex_match(word, ambiguous_pattern)) continue;
      (is_alias ? match.split_names : ambiguous_split_names)
          .insert(kSplitAliases[split_index].split_name);
      is_known_word = true;
    }
    match.is_exact = match.is_exact && is_known_word;
  }
  if (match.is_exact) match.split_names.merge(ambiguous_split_names);
  return match;
}

}  // namespace

std::optional<std::string> parse_ground_truth_split(const fs::path& path) {
  const std::string file_name = to_lowercase(path.filename().string());
  for (const char* split_name : kSimulatedSplitNames) {
    if (file_name.starts_with(fmt::format("ground_truth_{}_", split_name))) return split_name;
  }
  return std::nullopt;
}

std::string infer_split_name(const fs::path& input_path, const fs::path& relative_path,
                             bool is_directory, const std::string& requested_split_name) {
  const fs::path path = relative_path.empty() ? input_path : input_path / relative_path;
  if (const auto split_name = parse_ground_truth_split(path)) return *split_name;

  // Exact names have precedence, then outer directories: test_scans_2020/train/anna/test_bolus is
  // in the train split.
  std::vector<SplitMatch> matches;
  for (const fs::path& name : is_directory ? relative_path : relative_path.parent_path()) {
    matches.push_back(match_split_aliases(name.string()));
  }
  std::ranges::stable_partition(matches, &SplitMatch::is_exact);
  const auto unique_match = std::ranges::find_if(matches, &SplitMatch::is_unique);
  if (unique_match != matches.end()) return *unique_match->split_names.begin();
  if (!requested_split_name.empty()) return requested_split_name;

  const std::string file_name = is_directory ? "" : io::remove_extension(path.filename()).string();
  const std::string input_name =
      (fs::absolute(input_path) / "").lexically_normal().parent_path().stem();
  for (const std::string& name : {file_name, input_name}) {
    const SplitMatch match = match_split_aliases(name);
    if (match.is_exact && match.is_unique()) return *match.split_names.begin();
  }
  for (const SplitMatch& match : matches) {
    if (match.split_names.empty()) continue;
    throw InputError(
        "{}: directory name `{}` refers to {} splits ({}), expected 1; rename the directory, or "
        "select the split with --part",
        path.string(), match.name, match.split_names.size(), fmt::join(match.split_names, ", "));
  }
  return "train";
}

std::vector<int64_t> assign_patient_ids(const std::vector<io::Stack>& stacks,
                                        const std::vector<std::string>& split_names) {
  const auto is_dicom = [](const io::Stack& stack) {
    return stack.storage_type == io::StorageType::kHounsfield;
  };
  std::vector<std::string> identifiers = data::identify_patients(stacks);
  if (identifiers.empty() && !std::ranges::all_of(stacks, is_dicom)) return {};
  identifiers.resize(stacks.size());
  const bool are_identifiers_equal =
      std::ranges::adjacent_find(identifiers, std::not_equal_to{}) == identifiers.end();

  struct Patient {
    int64_t id;
    size_t first_stack_index;
  };
  std::map<std::string, Patient> patients;
  std::vector<int64_t> patient_ids;
  for (size_t stack_index = 0; stack_index < stacks.size(); ++stack_index) {
    const io::Stack& stack = stacks[stack_index];
    const std::string& identifier = identifiers[stack_index];
    const std::string& split_name = split_names[stack_index];
    // A PatientID common to all series is a placeholder, unless it is also a directory name.
    const bool is_placeholder =
        are_identifiers_equal && std::ranges::count(stack.relative_path, fs::path(identifier)) == 0;
    const bool is_globally_unique = is_dicom(stack) && !is_placeholder;
    const std::string key = (is_globally_unique ? "" : split_name) + ":" + identifier;
    const Patient& patient =
        patients.emplace(key, Patient{std::ssize(patients), stack_index}).first->second;
    if (split_names[patient.first_stack_index] != split_name) {
      throw InputError(
          "{} is in the {} split, but its patient also has slices in the {} split, in {}; move all "
          "series of a patient into one split{}",
          stack.path.string(), split_name, split_names[patient.first_stack_index],
          stacks[patient.first_stack_index].path.string(),
          identifier == io::get_patient_id(stack)
              ? ""
              : ", or use a distinct directory name for each patient");
    }
    patient_ids.push_back(patient.id);
  }
  return patient_ids;
}

}  // namespace denoise::commands
