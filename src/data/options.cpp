#include "data/options.h"

#include "core/error.h"
#include "core/text.h"

namespace denoise::data {

std::optional<ValueRange> try_parse_value_range(std::string_view text) {
  std::string token = to_lowercase(text);
  std::erase(token, ' ');
  if (token == "auto") return ValueRange{};
  if (token == "hu") return ValueRange{.kind = ValueRange::Kind::kHounsfield};
  const size_t separator_index = token.find("..");
  if (separator_index == std::string::npos) return std::nullopt;
  const std::optional<double> low = parse_number(token.substr(0, separator_index));
  const std::optional<double> high = parse_number(token.substr(separator_index + 2));
  // "0...5" is ambiguous: 0 to 0.5, or 0 to 5.
  if (!low || !high || *low >= *high || token[separator_index + 2] == '.') return std::nullopt;
  return ValueRange{ValueRange::Kind::kExplicit, *low, *high};
}

ValueRange parse_value_range(std::string_view text) {
  if (const std::optional<ValueRange> range = try_parse_value_range(text)) return *range;
  throw InputError("invalid value range `{}`, expected auto, hu or LOW..HIGH with LOW < HIGH",
                   text);
}

std::string to_string(const ValueRange& range) {
  if (range.kind == ValueRange::Kind::kExplicit)
    return fmt::format("{}..{}", range.low, range.high);
  return range.kind == ValueRange::Kind::kAuto ? "auto" : "hu";
}

void DataOptions::validate_paths() const {
  if (inputs_path.empty() != targets_path.empty()) {
    throw InputError("`data.{}` is not set; set both `data.inputs` and `data.targets`, or neither",
                     inputs_path.empty() ? "inputs" : "targets");
  }
  if (validation_inputs_path.empty() != validation_targets_path.empty()) {
    throw InputError(
        "`data.validation_{}` is not set; set both `data.validation_inputs` and "
        "`data.validation_targets`, or neither",
        validation_inputs_path.empty() ? "inputs" : "targets");
  }
  if (is_paired()) return;
  if (!validation_inputs_path.empty() || !patient_list_path.empty()) {
    throw InputError("`data.{}` requires `data.inputs`, which is not set",
                     patient_list_path.empty() ? "validation_inputs" : "patients");
  }
  if (lodopab_directory.empty()) {
    throw InputError(
        "`data.path` is not set; set it to the LoDoPaB-CT directory, or set `data.inputs` and "
        "`data.targets` to paired images");
  }
}

}  // namespace denoise::data
