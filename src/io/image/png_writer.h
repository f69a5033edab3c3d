#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "io/format.h"

namespace denoise::io {

/// Implements Format::create_writer. The output has the bit depth, color type, alpha channel and
/// ancillary chunks of `source`. `provenance` is not stored.
std::unique_ptr<SliceWriter> create_png_writer(const Stack& source,
                                               const std::filesystem::path& path,
                                               const std::string& provenance);

}  // namespace denoise::io
