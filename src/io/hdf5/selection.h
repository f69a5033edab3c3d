#pragma once

#include <string>
#include <vector>

#include "io/array_layout.h"
#include "io/hdf5/library.h"

namespace denoise::io::hdf5 {

struct DatasetSelection {
  std::vector<std::string> names;  // in natural order; several if there is one per sample
  std::vector<std::string> unselected_image_names;
};

/// `selector.name` is a dataset, a pattern such as `*/low`, a group, or empty for the root group.
/// From a group it selects `data`, or the only image dataset, or all of them if their names differ
/// only in numbers. Throws InputError, without the file's path, if the selection is empty or
/// ambiguous, or could include a broken link.
DatasetSelection select_datasets(hid_t file, const ArraySelector& selector);

/// Whether the dataset's type is an integer or floating-point type.
bool is_numeric(hid_t dataset);

}  // namespace denoise::io::hdf5
