#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "io/format.h"

namespace denoise::io {

/// Implements Format::create_writer. Copies the file of `source` and replaces its pixel data, which
/// preserves all tags. `provenance` is not stored.
std::unique_ptr<SliceWriter> create_tiff_writer(const Stack& source,
                                                const std::filesystem::path& path,
                                                const std::string& provenance);

}  // namespace denoise::io
