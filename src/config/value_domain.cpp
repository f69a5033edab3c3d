#include <spdlog/fmt/fmt.h>

#include "config/keys.h"
#include "config/text.h"

namespace denoise::config {

std::string to_string(const ValueDomain& domain) {
  std::vector<std::string> alternatives;
  switch (domain.type) {
    case ValueDomain::Type::kBoolean:
      alternatives = {"true", "false"};
      break;
    case ValueDomain::Type::kInteger:
      alternatives.push_back(
          fmt::format("an integer from {} to {}", domain.minimum, domain.maximum));
      break;
    case ValueDomain::Type::kNumber:
      alternatives.push_back(fmt::format("a number from {} to {}", domain.minimum, domain.maximum));
      break;
    case ValueDomain::Type::kByteSize:
      alternatives.emplace_back("a size such as 8GiB");
      break;
    case ValueDomain::Type::kPath:
      alternatives.emplace_back("a path");
      break;
    case ValueDomain::Type::kLayers:
      alternatives.emplace_back("a list of layers");
      break;
    case ValueDomain::Type::kWeights:
    case ValueDomain::Type::kKeyword:
      break;
  }
  alternatives.insert(alternatives.end(), domain.keywords.begin(), domain.keywords.end());
  if (domain.type == ValueDomain::Type::kWeights) {
    alternatives.push_back(
        fmt::format("a mapping from these to weights from {} to {} with a positive sum",
                    domain.minimum, domain.maximum));
  }
  return join_alternatives(alternatives);
}

}  // namespace denoise::config
