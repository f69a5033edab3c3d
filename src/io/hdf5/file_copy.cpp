#include "io/hdf5/file_copy.h"

#include <spdlog/spdlog.h>

#include <cstring>
#include <map>
#include <set>

#include "core/error.h"
#include "io/hdf5/storage.h"

namespace denoise::io::hdf5 {
namespace {

/// Memory for the values of an attribute or dataset. It frees what HDF5 allocates within them.
class ValueBuffer {
 public:
  ValueBuffer(hid_t type, hid_t space)
      : type_(type),
        space_(space),
        value_count_(check_status(H5Sget_simple_extent_npoints(space))),
        bytes_(std::max<size_t>(1, value_count_ * H5Tget_size(type))) {}
  ~ValueBuffer() {
#if H5_VERSION_GE(1, 12, 0)
    H5Treclaim(type_, space_, H5P_DEFAULT, bytes_.data());
#else
    H5Dvlen_reclaim(type_, space_, H5P_DEFAULT, bytes_.data());
#endif
  }
  ValueBuffer(const ValueBuffer&) = delete;
  ValueBuffer& operator=(const ValueBuffer&) = delete;

  [[nodiscard]] std::byte* data() { return bytes_.data(); }
  [[nodiscard]] size_t size() const { return value_count_; }

 private:
  hid_t type_;
  hid_t space_;
  size_t value_count_;
  std::vector<std::byte> bytes_;
};

std::vector<std::string> list_attribute_names(hid_t object) {
  std::vector<std::string> names;
  const auto append_name = [](hid_t, const char* name, const H5A_info_t*, void* output) -> herr_t {
    static_cast<std::vector<std::string>*>(output)->emplace_back(name);
    return 0;
  };
  check_status(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, nullptr, append_name, &names));
  return names;
}

class FileCopier {
 public:
  FileCopier(hid_t source_file, hid_t target_file, const std::vector<std::string>& replaced_names,
             const DatasetFactory& create_dataset)
      : source_file_(source_file), target_file_(target_file), create_dataset_(&create_dataset) {
    check_status(H5Pset_copy_object(*copy_options_, H5O_COPY_WITHOUT_ATTR_FLAG));
    for (const std::string& name : replaced_names) {
      replaced_ids_.push_back(
          get_object_id(*Handle(H5Oopen(source_file, name.c_str(), H5P_DEFAULT))));
      replaced_indices_.emplace(replaced_ids_.back(), replaced_ids_.size() - 1);
      std::filesystem::path path = "/";
      for (const auto& component : std::filesystem::path(name).relative_path()) {
        replaced_path_prefixes_.insert(path /= component);
      }
    }
  }

  std::vector<hobj_ref_t> copy_contents() {
    const Handle source_root(H5Oopen(source_file_, "/", H5P_DEFAULT));
    const Handle target_root(H5Oopen(target_file_, "/", H5P_DEFAULT));
    copies_[get_object_id(*source_root)] = {"/", create_reference(*target_root)};
    copy_links(*source_root, *target_root, "/");
    // Attributes and references are copied in a second pass, when all their targets exist.
    for (const auto& [id, copy] : copies_) {
      const Handle source(H5Oopen(source_file_, copy.path.c_str(), H5P_DEFAULT));
      const Handle target = open_reference(target_file_, copy.reference);
      copy_attributes(*source, *target, id.file_name);
      if (H5Iget_type(*source) == H5I_DATASET) copy_references(*source, *target, id.file_name);
    }
    std::vector<hobj_ref_t> references;
    for (const ObjectId& id : replaced_ids_) {
      if (!copies_.contains(id)) {
        throw Error("cannot copy the links to a selected dataset in {}", id.file_name);
      }
      references.push_back(copies_.at(id).reference);
    }
    return references;
  }

 private:
  struct CopiedObject {
    std::string path;  // in the source file
    hobj_ref_t reference = 0;
  };

  void copy_links(hid_t source_group, hid_t target_group, const std::string& prefix) {
    for (const std::string& name : list_link_names(source_group)) {
      const Link link = read_link(source_group, name);
      // A replaced dataset in another file is stored in the copy, so that file is never modified.
      const bool is_followed =
          link.type == H5L_TYPE_HARD ||
          (replaced_path_prefixes_.contains(prefix + name) &&
           get_file_name(*Handle(H5Oopen(source_group, name.c_str(), H5P_DEFAULT))) !=
               get_file_name(source_group));
      if (is_followed) {
        copy_object(source_group, target_group, name, prefix + name);
      } else if (link.type == H5L_TYPE_SOFT) {
        check_status(H5Lcreate_soft(link.target_path.c_str(), target_group, name.c_str(),
                                    H5P_DEFAULT, H5P_DEFAULT));
      } else {
        check_status(H5Lcreate_external(link.target_file_name.c_str(), link.target_path.c_str(),
                                        target_group, name.c_str(), H5P_DEFAULT, H5P_DEFAULT));
      }
    }
  }

  void copy_object(hid_t source_group, hid_t target_group, const std::string& name,
                   const std::string& path) {
    const Handle source(H5Oopen(source_group, name.c_str(), H5P_DEFAULT));
    const ObjectId id = get_object_id(*source);
    if (const auto copy = copies_.find(id); copy != copies_.end()) {
      check_status(H5Olink(*open_reference(target_file_, copy->second.reference), target_group,
                           name.c_str(), H5P_DEFAULT, H5P_DEFAULT));
    } else if (const auto replaced_entry = replaced_indices_.find(id);
               replaced_entry != replaced_indices_.end()) {
      const Handle target = (*create_dataset_)(replaced_entry->second, *source, target_group, name);
      copies_[id] = {path, create_reference(*target)};
    } else if (H5Iget_type(*source) == H5I_GROUP) {
      const Handle target(
          H5Gcreate2(target_group, name.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
      copies_[id] = {path, create_reference(*target)};
      copy_links(*source, *target, path + '/');
    } else if (H5Iget_type(*source) == H5I_DATASET && has_sources(*source)) {
      spdlog::warn("Omitting the dataset `{}` of {}: its values are stored in other files", path,
                   id.file_name);
    } else {
      check_status(H5Ocopy(*source, ".", target_group, name.c_str(), *copy_options_, H5P_DEFAULT));
      copies_[id] = {path,
                     create_reference(*Handle(H5Oopen(target_group, name.c_str(), H5P_DEFAULT)))};
    }
  }

  void copy_attributes(hid_t source, hid_t target, const std::string& source_file_name) const {
    for (const std::string& name : list_attribute_names(source)) {
      const Handle attribute(H5Aopen(source, name.c_str(), H5P_DEFAULT));
      const Handle type(H5Tcopy(*Handle(H5Aget_type(*attribute))));
      const Handle space(H5Aget_space(*attribute));
      ValueBuffer values(*type, *space);
      check_status(H5Aread(*attribute, *type, values.data()));
      redirect_references(*type, values.data(), values.size(), source_file_name);
      const Handle target_attribute(
          H5Acreate2(target, name.c_str(), *type, *space, H5P_DEFAULT, H5P_DEFAULT));
      check_status(H5Awrite(*target_attribute, *type, values.data()));
    }
  }

  /// H5Ocopy clears the references in a dataset, such as a MATLAB cell array.
  void copy_references(hid_t source, hid_t target, const std::string& source_file_name) const {
    const Handle type(H5Dget_type(source));
    if (H5Tdetect_class(*type, H5T_REFERENCE) <= 0) return;
    const Handle space(H5Dget_space(source));
    ValueBuffer values(*type, *space);
    check_status(H5Dread(source, *type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
    redirect_references(*type, values.data(), values.size(), source_file_name);
    check_status(
        H5Dwrite(target, *Handle(H5Tcopy(*type)), H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
  }

  /// Rewrites the object references within `value_count` values of `type`. Other references become
  /// null.
  void redirect_references(hid_t type, std::byte* values, size_t value_count,
                           const std::string& source_file_name) const {
    if (H5Tdetect_class(type, H5T_REFERENCE) <= 0) return;
    const size_t value_bytes = H5Tget_size(type);
    const H5T_class_t type_class = H5Tget_class(type);
    for (std::byte* value = values; value != values + value_count * value_bytes;
         value += value_bytes) {
      if (type_class == H5T_COMPOUND) {
        for (int member_index = 0; member_index < H5Tget_nmembers(type); ++member_index) {
          redirect_references(*Handle(H5Tget_member_type(type, member_index)),
                              value + H5Tget_member_offset(type, member_index), 1,
                              source_file_name);
        }
      } else if (type_class == H5T_ARRAY) {
        const Handle element_type(H5Tget_super(type));
        redirect_references(*element_type, value, value_bytes / H5Tget_size(*element_type),
                            source_file_name);
      } else if (type_class == H5T_VLEN) {
        hvl_t sequence{};
        std::memcpy(&sequence, value, sizeof sequence);
        redirect_references(*Handle(H5Tget_super(type)), static_cast<std::byte*>(sequence.p),
                            sequence.len, source_file_name);
      } else {
        ObjectId id{source_file_name};
        if (value_bytes == sizeof id.reference) std::memcpy(&id.reference, value, value_bytes);
        std::memset(value, 0, value_bytes);
        const auto copy = copies_.find(id);
        if (copy != copies_.end()) std::memcpy(value, &copy->second.reference, sizeof id.reference);
      }
    }
  }

  hid_t source_file_;
  hid_t target_file_;
  const DatasetFactory* create_dataset_;
  Handle copy_options_{H5Pcreate(H5P_OBJECT_COPY)};
  std::vector<ObjectId> replaced_ids_;
  std::map<ObjectId, size_t> replaced_indices_;
  std::set<std::string> replaced_path_prefixes_;  // the replaced datasets and their ancestor groups
  std::map<ObjectId, CopiedObject> copies_;
};

}  // namespace

std::vector<hobj_ref_t> copy_file_contents(hid_t source_file, hid_t target_file,
                                           const std::vector<std::string>& replaced_names,
                                           const DatasetFactory& create_dataset) {
  return FileCopier(source_file, target_file, replaced_names, create_dataset).copy_contents();
}

}  // namespace denoise::io::hdf5
