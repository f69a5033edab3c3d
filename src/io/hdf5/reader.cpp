#include "io/hdf5/reader.h"

#include <spdlog/spdlog.h>

#include <set>

#include "io/concat_reader.h"
#include "io/file_listing.h"
#include "io/hdf5/dataset_reader.h"
#include "io/hdf5/selection.h"
#include "io/hdf5/storage.h"
#include "io/parsing.h"

namespace denoise::io {
namespace {

std::string_view to_string(StorageType storage_type) {
  switch (storage_type) {
    case StorageType::kFloat:
      return "float";
    case StorageType::kUint8:
      return "uint8";
    case StorageType::kUint16:
      return "uint16";
    case StorageType::kOtherInteger:
    case StorageType::kHounsfield:
      break;
  }
  return "signed or wide integer";
}

namespace fs = std::filesystem;
using hdf5::Handle;

/// Calls `function(file, selection, selector)` under the lock, and adds `path` to its errors.
template <typename Function>
auto run_with_selection(const fs::path& path, const OpenOptions& options,
                        const Function& function) {
  return run_with_file_context(path, [&] {
    const File readable_file(path, File::Mode::kRead);  // reports errno for an unreadable file
    const auto lock = hdf5::acquire_lock();
    try {
      const Handle file = hdf5::open_file(path);
      const ArraySelector selector = options.parse_array_selector();
      return function(*file, hdf5::select_datasets(*file, selector), selector);
    } catch (const InputError&) {
      throw;
    } catch (const Error& error) {
      throw_corrupt_file(fmt::format("HDF5 reports \"{}\"", error.what()));
    }
  });
}

/// An open dataset with its resolved layout.
struct SelectedDataset {
  SelectedDataset(hid_t file, const std::string& name, const ArraySelector& selector)
      : handle(H5Dopen2(file, name.c_str(), H5P_DEFAULT)) {
    if (!hdf5::is_numeric(*handle)) {
      throw InputError("`{}` is not numeric, expected an integer or floating-point dataset", name);
    }
    layout = resolve_layout(hdf5::get_shape(*handle), selector);
  }

  [[nodiscard]] hdf5::SliceRange get_slice_range() const {
    return {layout.slice_axis, 0, layout.get_slice_count()};
  }

  [[nodiscard]] StorageType get_storage_type() const {
    const Handle type(H5Dget_type(*handle));
    if (H5Tget_class(*type) != H5T_INTEGER) return StorageType::kFloat;
    return get_integer_storage_type(static_cast<int64_t>(H5Tget_size(*type)),
                                    H5Tget_sign(*type) != H5T_SGN_NONE);
  }

  Handle handle;
  ArrayLayout layout;
};

/// LoDoPaB-CT's generator declares 128 slices in `data` and does not write the unused ones, which
/// the data source drops. A shard is identified by its file name or, if renamed, by that layout.
bool is_lodopab_shard(const fs::path& path, const std::string& name,
                      const SelectedDataset& dataset) {
  const Extent extent = dataset.layout.get_extent();
  if (name != "data" || (extent != Extent{362, 362} && extent != Extent{1000, 513})) return false;
  const std::string file_name = path.filename().string();
  if (file_name.starts_with("observation_") || file_name.starts_with("ground_truth_")) return true;
  hdf5::SliceRange padding_range = dataset.get_slice_range();
  padding_range.begin =
      hdf5::find_slice(*dataset.handle, padding_range, false).value_or(padding_range.end);
  return padding_range.end == 128 && padding_range.begin > 0 &&
         !hdf5::find_slice(*dataset.handle, padding_range, true);
}

enum class UnwrittenSlicePolicy : uint8_t { kAccept, kReject };

struct OpenedSelection {
  Stack stack;
  std::vector<std::string> unselected_image_names;
};

OpenedSelection open_selection(const fs::path& path, const OpenOptions& options,
                               UnwrittenSlicePolicy unwritten_policy) {
  const auto open_datasets = [&](hid_t file, const hdf5::DatasetSelection& selection,
                                 const ArraySelector& selector) {
    const std::vector<std::string>& names = selection.names;
    Stack stack;
    stack.path = path;
    std::vector<std::shared_ptr<const SliceReader>> readers;
    int64_t slice_count = 0;
    for (const std::string& name : names) {
      const SelectedDataset dataset(file, name, selector);
      if (!readers.empty() && dataset.get_storage_type() != stack.storage_type) {
        throw InputError(
            "the samples `{}` and `{}` have the types {} and {}, expected a single type",
            names.front(), name, to_string(stack.storage_type),
            to_string(dataset.get_storage_type()));
      }
      if (names.size() > 1 && dataset.layout.get_slice_count() == 0) {
        throw InputError("`{}` has no slices, expected at least one; remove that dataset", name);
      }
      if (unwritten_policy == UnwrittenSlicePolicy::kReject &&
          !is_lodopab_shard(path, name, dataset)) {
        hdf5::check_slices_written(*dataset.handle, dataset.get_slice_range());
      }
      stack.storage_type = dataset.get_storage_type();
      if (names.size() == 1) {
        stack.layout = dataset.layout;
      } else {
        stack.sample_offsets.push_back(slice_count);
      }
      slice_count += dataset.layout.get_slice_count();
      readers.push_back(std::make_shared<Hdf5DatasetReader>(
          Hdf5DatasetReader::Location{path.string(), name, names.size() > 1}, *dataset.handle,
          dataset.layout));
    }
    // The writer uses `stack.member` to select the same datasets and axes.
    stack.member = names.size() == 1 && selector.axis_order == AxisOrder::kAuto ? names.front()
                                                                                : options.selector;
    stack.reader =
        names.size() == 1 ? readers.front() : std::make_shared<ConcatReader>(std::move(readers));
    return OpenedSelection{std::move(stack), selection.unselected_image_names};
  };
  return run_with_selection(path, options, open_datasets);
}

bool is_hdf5_stack(const Stack& stack) {
  return stack.format != nullptr && stack.format->name == "HDF5";
}

}  // namespace

Stack open_hdf5_stack(const fs::path& path, const std::string& selector_text) {
  return open_selection(path, {selector_text}, UnwrittenSlicePolicy::kAccept).stack;
}

std::vector<Stack> open_hdf5_files(const std::vector<fs::path>& file_paths,
                                   const OpenOptions& options) {
  std::vector<Stack> stacks;
  std::vector<fs::path> skipped_paths;
  for (const fs::path& path : file_paths) {
    OpenedSelection opened_selection = open_selection(path, options, UnwrittenSlicePolicy::kReject);
    stacks.push_back(std::move(opened_selection.stack));
    for (const std::string& name : opened_selection.unselected_image_names) {
      skipped_paths.emplace_back(path.string() + ':' + name);
    }
  }
  if (!skipped_paths.empty()) {
    spdlog::info("Skipping {} HDF5 dataset{} (not selected; `apply` copies them unchanged): {}",
                 skipped_paths.size(), skipped_paths.size() == 1 ? "" : "s",
                 format_file_list(skipped_paths));
  }
  return stacks;
}

std::vector<std::string> list_sample_names(const Stack& stack) {
  if (!is_hdf5_stack(stack) || !stack.layout.shape.empty()) return {};
  return run_with_selection(stack.path, {stack.member, stack.reader->get_channel_count()},
                            [](hid_t, const hdf5::DatasetSelection& selection,
                               const ArraySelector&) { return selection.names; });
}

std::vector<fs::path> list_linked_files(const Stack& stack) {
  if (!is_hdf5_stack(stack)) return {};
  const auto list_paths = [&](hid_t file, const hdf5::DatasetSelection& selection,
                              const ArraySelector& selector) {
    std::set<fs::path> file_paths;
    for (const std::string& name : selection.names) {
      const SelectedDataset dataset(file, name, selector);
      const auto sources = hdf5::check_sources(*dataset.handle, dataset.get_slice_range());
      file_paths.insert(sources.begin(), sources.end());
      file_paths.emplace(hdf5::get_file_name(*dataset.handle));
    }
    file_paths.erase(stack.path);
    return std::vector(file_paths.begin(), file_paths.end());
  };
  return run_with_selection(stack.path, {stack.member, stack.reader->get_channel_count()},
                            list_paths);
}

}  // namespace denoise::io
