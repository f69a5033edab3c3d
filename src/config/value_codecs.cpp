#include "config/value_codecs.h"

#include <spdlog/fmt/ranges.h>

#include <array>
#include <cstdlib>
#include <functional>

#include "config/layers.h"
#include "config/yaml_document.h"
#include "core/error.h"

namespace denoise::config {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::pair<const char*, double engine::Loss::*>, 4> kLossTerms{
    {{"mse", &engine::Loss::mse_weight},
     {"l1", &engine::Loss::l1_weight},
     {"charbonnier", &engine::Loss::charbonnier_weight},
     {"ssim", &engine::Loss::ssim_weight}}};
constexpr NumberCodec<double> kLossWeightCodec{0, 1000};

bool parse_loss_term(engine::Loss& loss, const std::string& name, const std::string& weight_text) {
  return std::ranges::any_of(kLossTerms, [&](const auto& term) {
    return to_lowercase(name) == term.first &&
           kLossWeightCodec.parse_text(loss.*term.second, weight_text, {});
  });
}

fs::path read_environment_path(const char* variable_name) {
  const char* value = std::getenv(variable_name);  // NOLINT(concurrency-mt-unsafe): no setenv
  return value == nullptr ? "" : value;
}

fs::path get_default_cache_directory() {
  fs::path cache_root = read_environment_path("XDG_CACHE_HOME");
  if (cache_root.empty()) cache_root = read_environment_path("HOME") / ".cache";
  return fs::absolute(cache_root / "denoise-train");
}

}  // namespace

bool is_null(const std::string& text) {
  const std::string keyword = to_lowercase(text);
  return keyword.empty() || keyword == "null" || keyword == "none";
}

bool BooleanCodec::parse_text(bool& field, const std::string& text,
                              const fs::path& /*base_directory*/) {
  const auto value = parse_boolean(text);
  if (value) field = *value;
  return value.has_value();
}

Value ByteSizeCodec::to_value(Bytes field) {
  return field % kMiB == 0 ? fmt::format("{}MiB", field / kMiB) : fmt::format("{}B", field);
}

bool ByteSizeCodec::parse_text(Bytes& field, const std::string& text,
                               const fs::path& /*base_directory*/) {
  field = parse_bytes(text).value_or(0);
  return field > 0;
}

ValueDomain PathCodec::get_domain() const {
  ValueDomain domain{.type = ValueDomain::Type::kPath};
  if (!is_required) domain.keywords.emplace_back("null");
  return domain;
}

Value PathCodec::to_value(const fs::path& field) {
  return field.empty() ? Value{} : Value{field.string()};
}

bool PathCodec::parse_text(fs::path& field, const std::string& text,
                           const fs::path& base_directory) const {
  field.clear();
  if (is_null(text)) return !is_required;
  const bool has_tilde = text == "~" || text.starts_with("~/");
  field =
      fs::absolute(base_directory /
                   (has_tilde ? read_environment_path("HOME").string() + text.substr(1) : text));
  while (field.has_relative_path() && (field.filename().empty() || field.filename() == ".")) {
    field = field.parent_path();
  }
  return true;
}

bool CacheDirectoryCodec::parse_text(Field& field, const std::string& text,
                                     const fs::path& base_directory) {
  // YAML 1.1 tools rewrite an unquoted `off` as `false`.
  const std::optional<bool> is_enabled = parse_boolean(text);
  field.reset();
  if (is_null(text) || is_enabled == false) return true;
  if (is_enabled == true || to_lowercase(text) == "auto") {
    field = get_default_cache_directory();
    return true;
  }
  return PathCodec{}.parse_text(field.emplace(), text, base_directory);
}

bool DeviceCodec::parse_text(std::string& field, const std::string& text,
                             const fs::path& /*base_directory*/) {
  constexpr std::string_view kIndexPrefix = "cuda:";
  field = to_lowercase(text);
  if (!field.starts_with(kIndexPrefix)) return field == "auto" || field == "cpu" || field == "cuda";
  const std::string digits = field.substr(kIndexPrefix.size());
  return (digits.size() == 1 || digits.size() == 2) &&
         digits.find_first_not_of("0123456789") == std::string::npos;
}

bool ValueRangeCodec::parse_text(data::ValueRange& field, const std::string& text,
                                 const fs::path& /*base_directory*/) {
  const auto range = data::try_parse_value_range(text);
  if (range) field = *range;
  return range.has_value();
}

ValueDomain LossCodec::get_domain() {
  ValueDomain domain = kLossWeightCodec.get_domain();
  domain.type = ValueDomain::Type::kWeights;
  for (const auto& [name, weight] : kLossTerms) domain.keywords.emplace_back(name);
  return domain;
}

Value LossCodec::to_value(const engine::Loss& field) {
  std::vector<std::string> entries;
  for (const auto& [name, weight] : kLossTerms) {
    engine::Loss single_term;
    single_term.*weight = 1;
    if (field == single_term) return std::string(name);
    if (field.*weight > 0) entries.push_back(fmt::format("{}: {}", name, field.*weight));
  }
  return fmt::format("{{{}}}", fmt::join(entries, ", "));
}

bool LossCodec::parse_text(engine::Loss& field, const std::string& text,
                           const fs::path& /*base_directory*/) {
  field = {};
  if (parse_loss_term(field, text, "1")) return true;
  const YamlDocument document(text, "train.loss");
  if (!document.get_root().IsMap()) return false;
  for (const YamlDocument::Entry& entry :
       document.list_entries(document.get_root(), "`train.loss`")) {
    if (!parse_loss_term(field, entry.name, format_node(entry.value))) return false;
  }
  return field != engine::Loss{};
}

ValueDomain PresetCodec::get_domain() { return {.keywords = list_preset_names()}; }

bool PresetCodec::parse_text(Settings& settings, const std::string& text,
                             const fs::path& /*base_directory*/) {
  settings.model.name = to_lowercase(text);
  settings.build_custom_network = nullptr;
  return std::ranges::count(list_preset_names(), settings.model.name) > 0;
}

Value LayersCodec::to_value(const Settings& settings) {
  return format_layers(settings.model.graph);
}

bool LayersCodec::parse_text(Settings& settings, const std::string& text,
                             const fs::path& /*base_directory*/) {
  if (!is_null(text))
    settings.build_custom_network = std::bind_front(parse_layers, text, "model.layers");
  return true;
}

}  // namespace denoise::config
