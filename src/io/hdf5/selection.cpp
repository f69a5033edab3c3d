#include "io/hdf5/selection.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/error.h"
#include "io/array_layout.h"
#include "io/file_listing.h"

namespace denoise::io::hdf5 {
namespace {

/// The datasets of a file that could contain slices, excluding MATLAB's internal groups.
class DatasetCatalog {
 public:
  DatasetCatalog(hid_t file, int channel_count) : channel_count_(channel_count) {
    visit_group(*Handle(H5Oopen(file, "/", H5P_DEFAULT)), "");
    if (image_names.empty()) image_names = std::move(small_array_names_);
    std::ranges::sort(image_names, is_in_natural_order);
  }

  std::vector<std::string> image_names;
  std::map<std::string, std::string> broken_links;  // link name to target

 private:
  void visit_group(hid_t group, const std::string& prefix) {
    if (!visited_groups_.insert(get_object_id(group)).second) return;
    for (const std::string& name : list_link_names(group)) {
      if (prefix.empty() && name.starts_with('#')) continue;
      const hid_t object_id = H5Oopen(group, name.c_str(), H5P_DEFAULT);
      if (object_id < 0) {
        const Link link = read_link(group, name);
        broken_links[prefix + name] = link.target_file_name.empty()
                                          ? link.target_path
                                          : link.target_file_name + ':' + link.target_path;
        continue;
      }
      const Handle object(object_id);
      if (H5Iget_type(*object) == H5I_GROUP) visit_group(*object, prefix + name + '/');
      if (H5Iget_type(*object) == H5I_DATASET) add_dataset(*object, prefix + name);
    }
  }

  void add_dataset(hid_t dataset, const std::string& name) {
    const Shape shape = get_shape(dataset);
    if (!is_numeric(dataset) || !is_stack_shape(shape, channel_count_)) return;
    (is_image_sized(shape) ? image_names : small_array_names_).push_back(name);
  }

  int channel_count_;
  std::set<ObjectId> visited_groups_;
  std::vector<std::string> small_array_names_;
};

H5I_type_t get_object_type(hid_t file, const std::string& name) {
  const hid_t object_id = H5Oopen(file, name.c_str(), H5P_DEFAULT);
  return object_id < 0 ? H5I_BADID : H5Iget_type(*Handle(object_id));
}

/// `names`, with each set that differs only in numbers replaced by one pattern.
std::vector<std::string> collapse_numbered_names(const std::vector<std::string>& names) {
  std::map<std::string, std::string> patterns_by_masked_name;
  for (const std::string& name : names) {
    const auto [entry, is_new] = patterns_by_masked_name.emplace(mask_numbers(name), name);
    if (is_new) continue;
    entry->second.clear();
    for (const char character : entry->first) {
      entry->second += character == '#' ? "[0-9]*" : std::string(1, character);
    }
  }
  std::vector<std::string> collapsed_names;
  collapsed_names.reserve(patterns_by_masked_name.size());
  for (const auto& [masked_name, pattern] : patterns_by_masked_name) {
    collapsed_names.push_back(pattern);
  }
  return collapsed_names;
}

std::string trim_slashes(const std::string& name) {
  const size_t first_index = name.find_first_not_of('/');
  if (first_index == std::string::npos) return {};
  return name.substr(first_index, name.find_last_not_of('/') + 1 - first_index);
}

std::vector<std::string> select_names(hid_t file, const DatasetCatalog& catalog,
                                      const std::string& requested_name) {
  const std::string name = trim_slashes(requested_name);
  const H5I_type_t type = name.empty() ? H5I_GROUP : get_object_type(file, name);
  if (type == H5I_DATASET) return {requested_name};
  const bool is_group = type == H5I_GROUP;
  const std::string prefix = name.empty() ? "" : name + '/';
  if (is_group && get_object_type(file, prefix + "data") == H5I_DATASET) return {prefix + "data"};

  const auto matches_pattern = [](const std::string& pattern, const std::string& path) {
    return ::fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME) == 0;
  };
  for (const auto& [link, target] : catalog.broken_links) {
    bool is_in_scope = is_group && link.starts_with(prefix);
    for (size_t end_index = 0;
         !is_in_scope && (end_index = prefix.find('/', end_index + 1)) != std::string::npos;) {
      is_in_scope = matches_pattern(prefix.substr(0, end_index), link);
    }
    if (!is_in_scope) continue;
    throw InputError(
        "cannot open the target of the link `{}` (`{}`); restore the target, or select another "
        "dataset by adding `:NAME` to the path",
        link, target);
  }
  std::vector<std::string> names = catalog.image_names;
  std::erase_if(names, [&](const std::string& image_name) {
    return is_group ? !image_name.starts_with(prefix) : !matches_pattern(name, image_name);
  });
  // select_member throws InputError, listing the dataset names, unless exactly one is selected.
  if (names.empty()) {
    return {select_member(collapse_numbered_names(catalog.image_names), name, "dataset")};
  }
  if (is_group) select_member(collapse_numbered_names(names), "", "dataset");
  return names;
}

}  // namespace

DatasetSelection select_datasets(hid_t file, const ArraySelector& selector) {
  const DatasetCatalog catalog(file, selector.channel_count);
  DatasetSelection selection{select_names(file, catalog, selector.name), catalog.image_names};
  std::set<std::string> selected_names;
  for (const std::string& name : selection.names) selected_names.insert(trim_slashes(name));
  std::erase_if(selection.unselected_image_names, [&selected_names](const std::string& name) {
    return selected_names.contains(name);
  });
  return selection;
}

bool is_numeric(hid_t dataset) {
  const H5T_class_t type_class = H5Tget_class(*Handle(H5Dget_type(dataset)));
  return type_class == H5T_FLOAT || type_class == H5T_INTEGER;
}

}  // namespace denoise::io::hdf5
