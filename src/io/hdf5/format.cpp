#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "io/builtin_formats.h"
#include "io/hdf5/file_copy.h"
#include "io/hdf5/reader.h"
#include "io/hdf5/selection.h"
#include "io/hdf5/writer.h"
#include "io/parsing.h"
#include "platform/files.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;
using hdf5::check_status;
using hdf5::Handle;

constexpr const char* kMatlabClassAttribute = "MATLAB_class";

/// The signature may follow a user block, as in MATLAB files.
bool has_hdf5_signature(std::string_view header_bytes) {
  return std::ranges::any_of(std::array<size_t, 4>{0, 512, 1024, 2048},
                             [header_bytes](size_t offset) {
                               return offset < header_bytes.size() &&
                                      header_bytes.substr(offset).starts_with("\x89HDF\r\n\x1a\n");
                             });
}

/// Writes a copy of a stack's file in which the selected datasets contain new slices.
class Hdf5CopyWriter final : public SliceWriter {
 public:
  Hdf5CopyWriter(const Stack& source, const fs::path& path, const std::string& provenance)
      : path_(path), atomic_path_(path) {
    run_with_lock([&] { create_file(source, provenance); });
  }
  ~Hdf5CopyWriter() override {
    const auto lock = hdf5::acquire_lock();
    file_.reset();
  }

  void write_slice(int64_t index, std::span<const float> pixels) override {
    while (index >= first_slice_index_ + layouts_[dataset_index_].get_slice_count()) {
      first_slice_index_ += layouts_[dataset_index_++].get_slice_count();
    }
    const ArrayLayout& layout = layouts_[dataset_index_];
    run_with_lock([&] {
      const Handle dataset = hdf5::open_reference(**file_, dataset_references_[dataset_index_]);
      std::vector<float> rounded_pixels;
      if (H5Tget_class(*Handle(H5Dget_type(*dataset))) == H5T_INTEGER) {
        // HDF5 saturates, but truncates rather than rounds.
        rounded_pixels.reserve(pixels.size());
        for (const float value : pixels) rounded_pixels.push_back(std::nearbyint(value));
        pixels = rounded_pixels;
      }
      for (int channel = 0; channel < layout.get_channel_count(); ++channel) {
        const hdf5::Hyperslab hyperslab(*dataset, layout, index - first_slice_index_,
                                        {{}, layout.get_extent()}, channel);
        check_status(H5Dwrite(*dataset, H5T_NATIVE_FLOAT, *hyperslab.memory_space,
                              *hyperslab.file_space, H5P_DEFAULT,
                              get_channel(pixels, layout.get_extent(), channel).data()));
      }
    });
  }

  void commit() override {
    run_with_lock([this] {
      check_status(H5Fflush(**file_, H5F_SCOPE_LOCAL));
      file_.reset();
    });
    File file(atomic_path_.get_temporary_path(), File::Mode::kUpdate);
    file.write_bytes(0, std::as_bytes(std::span(user_block_)));
    file.close();
    atomic_path_.commit();
  }

 private:
  template <typename Function>
  void run_with_lock(const Function& function) const {
    const auto lock = hdf5::acquire_lock();
    try {
      function();
    } catch (const Error& error) {
      throw Error("cannot write {}: {}", path_.string(), error.what());
    }
  }

  void create_file(const Stack& source, const std::string& provenance) {
    const Handle source_file = hdf5::open_file(source.path);
    const ArraySelector selector =
        parse_selector(source.member, source.reader->get_channel_count());
    const std::vector<std::string> dataset_names =
        hdf5::select_datasets(*source_file, selector).names;
    // The stack may have fewer slices than the file (no padding) or another extent (after FBP).
    int64_t total_slice_count = 0;
    for (const std::string& name : dataset_names) {
      const Handle dataset(H5Dopen2(*source_file, name.c_str(), H5P_DEFAULT));
      const ArrayLayout layout = resolve_layout(hdf5::get_shape(*dataset), selector);
      const int64_t dataset_slice_count =
          std::min(layout.get_slice_count(), source.reader->get_slice_count() - total_slice_count);
      layouts_.push_back(layout.resize(dataset_slice_count, source.get_output_channel_count(),
                                       source.reader->get_slice_extent(total_slice_count)));
      total_slice_count += dataset_slice_count;
    }

    const hsize_t user_block_bytes = hdf5::get_user_block_bytes(*source_file);
    user_block_ = CheckedFile(source.path).read_leading_bytes(static_cast<Bytes>(user_block_bytes));
    const Handle creation_list(H5Pcreate(H5P_FILE_CREATE));
    check_status(H5Pset_userblock(*creation_list, user_block_bytes));
    const Handle access_list = hdf5::create_file_access_list();
    check_status(H5Pset_libver_bounds(*access_list, H5F_LIBVER_V18,
                                      H5F_LIBVER_LATEST));  // allows attributes over 64 KiB
    Handle file(H5Fcreate(atomic_path_.get_temporary_path().c_str(), H5F_ACC_EXCL, *creation_list,
                          *access_list));
    dataset_references_ = hdf5::copy_file_contents(
        *source_file, *file, dataset_names,
        [this](size_t index, hid_t source_dataset, hid_t group, const std::string& name) {
          return create_dataset(layouts_[index], source_dataset, group, name);
        });
    hdf5::write_text_attribute(*file, kHdf5ProvenanceAttribute, provenance);
    file_.emplace(std::move(file));
  }

  [[nodiscard]] Handle create_dataset(const ArrayLayout& layout, hid_t source_dataset, hid_t group,
                                      const std::string& name) const {
    const hdf5::Dimensions shape = hdf5::to_dimensions(layout.shape);
    const auto rank = static_cast<int>(shape.size());
    const Handle space(H5Screate_simple(rank, shape.data(), nullptr));
    const Handle creation_list(H5Pcreate(H5P_DATASET_CREATE));
    check_status(H5Pset_fill_time(*creation_list, H5D_FILL_TIME_NEVER));
    if (layout.has_slices_last()) {  // one chunk per slice, so that each is one contiguous write
      const auto [height, width] = layout.get_extent();
      check_status(
          H5Pset_chunk(*creation_list, rank,
                       hdf5::to_dimensions(layout.make_coordinates(1, height, width, 1)).data()));
    }
    // The class attribute, which is copied, must match the datatype.
    const bool has_matlab_class =
        check_status(H5Aexists(source_dataset, kMatlabClassAttribute)) > 0;
    const Handle type(
        H5Tcopy(has_matlab_class ? *Handle(H5Dget_type(source_dataset)) : H5T_NATIVE_FLOAT));
    Handle dataset(
        H5Dcreate2(group, name.c_str(), *type, *space, H5P_DEFAULT, *creation_list, H5P_DEFAULT));
    if (!has_matlab_class && user_block_.starts_with("MATLAB")) {
      hdf5::write_text_attribute(*dataset, kMatlabClassAttribute, "single");
    }
    return dataset;
  }

  fs::path path_;
  platform::AtomicPath atomic_path_;
  std::string user_block_;
  std::vector<ArrayLayout> layouts_;
  std::vector<hobj_ref_t> dataset_references_;
  size_t dataset_index_ = 0;       // of the dataset being written
  int64_t first_slice_index_ = 0;  // that dataset's first slice in the stack
  std::optional<Handle> file_;
};

std::unique_ptr<SliceWriter> create_hdf5_copy_writer(const Stack& source, const fs::path& path,
                                                     const std::string& provenance) {
  return std::make_unique<Hdf5CopyWriter>(source, path, provenance);
}

}  // namespace

Format get_hdf5_format() {
  return {"HDF5",          {".hdf5", ".h5"},        has_hdf5_signature,
          open_hdf5_files, create_hdf5_copy_writer, /*has_channel_axis=*/true};
}

}  // namespace denoise::io
