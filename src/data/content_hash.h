#pragma once

// Hashes of image stacks, for cache keys and data fingerprints. The results are stored, so the
// sampled pixels must not change between versions.

#include <cstdint>
#include <filesystem>

#include "core/hasher.h"
#include "io/slice_reader.h"

namespace denoise::data {

/// A data set with at most this many pixels is read in full before training. Fingerprints depend on
/// this value.
inline constexpr int64_t kMaxScanPixelCount = int64_t{1} << 27;

/// Hashes a file's name, size, modification time and a center crop of its first slice. The hash
/// changes when the file is rewritten, but not when it is moved to another directory.
Hasher hash_file_identity(const std::filesystem::path& path, const io::SliceReader& reader);

/// Hashes a stack's shape and content: all pixels up to kMaxScanPixelCount, otherwise center crops
/// of up to 512 evenly spaced slices. Throws InputError if a hashed pixel is not finite.
void hash_content(Hasher& hasher, const io::SliceReader& reader);

}  // namespace denoise::data
