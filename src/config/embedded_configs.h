#pragma once

#include <map>
#include <string_view>

namespace denoise::config {

/// The text of the files in configs/, compiled into the program and keyed by relative path, such
/// as "quick.yaml" or "networks/unet.yaml".
const std::map<std::string_view, std::string_view>& get_embedded_configs();

}  // namespace denoise::config
