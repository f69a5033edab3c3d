#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/hdf5/library.h"

namespace denoise::io::hdf5 {

/// Creates and returns the dataset that replaces `source`, as the link `name` in `group`.
/// `index` is its position in `replaced_names`.
using DatasetFactory =
    std::function<Handle(size_t index, hid_t source, hid_t group, const std::string& name)>;

/// Copies the groups, datasets, links and attributes of `source_file` to the empty `target_file`,
/// and redirects object references to the copies. The datasets in `replaced_names` keep only their
/// attributes; `create_dataset` creates their replacements. Other virtual or externally stored
/// datasets are omitted with a warning, because their sources would not resolve from the copy.
/// Returns a reference to the replacement for each of `replaced_names`.
std::vector<hobj_ref_t> copy_file_contents(hid_t source_file, hid_t target_file,
                                           const std::vector<std::string>& replaced_names,
                                           const DatasetFactory& create_dataset);

}  // namespace denoise::io::hdf5
