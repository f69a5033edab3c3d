#pragma once

#include <map>
#include <string_view>

namespace denoise::report {

/// Returns the contents of the files in web/, which the build embeds, by file name. The HTML files
/// are fmt templates with named placeholders, such as `{title}`. Thread-safe.
const std::map<std::string_view, std::string_view>& get_web_files();

}  // namespace denoise::report
