#include <algorithm>
#include <utility>

#include "io/builtin_formats.h"
#include "io/file_listing.h"
#include "io/nifti/reader.h"
#include "platform/files.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCompressedNiftiExtension = ".nii.gz";

bool is_nifti(std::string_view header_bytes) {
  return header_bytes.starts_with(kGzipSignature)
             ? has_nifti_magic(inflate_gzip_prefix(header_bytes, kMaxNiftiHeaderBytes))
             : has_nifti_magic(header_bytes);
}

StorageType get_nifti_storage_type(const NiftiHeader& header) {
  const ElementType type = header.element_type;
  if (type.kind == NumberKind::kFloat) return StorageType::kFloat;
  // The range of the sample type does not apply to scaled values.
  if (header.slope != 1 || header.intercept != 0) return StorageType::kOtherInteger;
  return get_integer_storage_type(type.size_bytes, type.kind == NumberKind::kSigned);
}

Stack open_nifti(const fs::path& path, const OpenOptions& options) {
  return run_with_file_context(path, [&] {
    const ArraySelector selector = options.parse_array_selector();
    if (!selector.name.empty())
      throw InputError("the path ends in `:{}`, expected :NHW or :HWN", options.selector);
    const auto reader = std::make_shared<const NiftiReader>(path, selector.axis_order);
    const NiftiHeader& header = reader->get_header();
    Stack stack{.path = path,
                .reader = reader,
                .storage_type = get_nifti_storage_type(header),
                .member = options.selector};
    if (header.affine) stack.positions = reader->get_slicing().list_positions(*header.affine);
    stack.volume_count = header.volume_count;
    return stack;
  });
}

/// Copies the source's header and extensions unchanged. The slice order can differ from the storage
/// order, so a compressed file is written uncompressed first.
class NiftiWriter final : public SliceWriter {
 public:
  NiftiWriter(const Stack& source, const fs::path& path)
      : source_(std::dynamic_pointer_cast<const NiftiReader>(source.reader)),
        path_(path),
        uncompressed_path_(path),
        file_(uncompressed_path_.get_temporary_path(), File::Mode::kWrite) {
    if (!source_) {
      throw InputError(
          "the NIfTI header of {} cannot describe reconstructions of its sinograms; convert it to "
          "NumPy or HDF5",
          source.path.string());
    }
    file_.write_bytes(0, source_->read_bytes({0, source_->get_header().data_offset}));
  }

  void write_slice(int64_t index, std::span<const float> pixels) override {
    const ByteRange range = source_->locate_block(index);
    if (block_.empty()) block_ = source_->read_bytes(range);
    source_->update_block(index, pixels, block_);
    if (source_->get_slicing().has_contiguous_slices() || index + 1 == source_->get_slice_count()) {
      file_.write_bytes(range.offset, std::exchange(block_, {}));
    }
  }

  void commit() override {
    file_.close();
    if (get_lowercase_extension(path_) != kCompressedNiftiExtension) {
      uncompressed_path_.commit();
      return;
    }
    platform::AtomicPath compressed_path(path_);
    write_gzip_file(uncompressed_path_.get_temporary_path(), compressed_path.get_temporary_path());
    compressed_path.commit();
  }

 private:
  std::shared_ptr<const NiftiReader> source_;
  fs::path path_;
  platform::AtomicPath uncompressed_path_;
  File file_;
  std::vector<std::byte> block_;
};

}  // namespace

Format get_nifti_format() {
  return {"NIfTI",
          {kCompressedNiftiExtension, ".nii"},
          is_nifti,
          open_each_file<open_nifti>,
          create_slice_writer<NiftiWriter>};
}

}  // namespace denoise::io
