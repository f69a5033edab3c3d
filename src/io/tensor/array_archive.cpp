#include "io/tensor/array_archive.h"

#include <algorithm>

#include "io/file_listing.h"
#include "io/parsing.h"

namespace denoise::io {

std::optional<size_t> select_archive_member(const std::vector<ArchiveMember>& members,
                                            const ArraySelector& selector,
                                            std::string_view member_kind) {
  const std::string& requested_name = selector.name;
  const auto find_index = [&](const std::string& name) -> size_t {
    return std::ranges::find(members, name, &ArchiveMember::name) - members.begin();
  };
  if (!requested_name.empty() && find_index(requested_name) < members.size()) {
    return find_index(requested_name);
  }
  std::vector<std::string> image_names;
  for (const ArchiveMember& member : members) {
    if (is_image_sized(member.shape) && is_stack_shape(member.shape, selector.channel_count)) {
      image_names.push_back(member.name);
    }
  }
  if (image_names.empty()) {
    // Select an image with an unsupported shape, so that opening it reports that shape.
    const auto image_member = std::ranges::find_if(members, is_image_sized, &ArchiveMember::shape);
    if (requested_name.empty() && image_member != members.end()) {
      return image_member - members.begin();
    }
    if (std::ranges::any_of(members, &ArchiveMember::is_container)) {
      throw InputError(
          "found structs, cells or objects, which are not searched; save the images as a top-level "
          "numeric {}",
          member_kind);
    }
    if (requested_name.empty()) return std::nullopt;
  }
  return find_index(select_member(image_names, requested_name, member_kind));
}

std::vector<Stack> open_archives(const std::vector<std::filesystem::path>& file_paths,
                                 const OpenOptions& options, ArchiveOpener open_archive) {
  std::vector<Stack> stacks;
  std::vector<std::filesystem::path> skipped_paths;
  for (const std::filesystem::path& path : file_paths) {
    std::optional<Stack> stack = run_with_file_context(
        path, [&] { return open_archive(path, options.parse_array_selector()); });
    if (stack) {
      stacks.push_back(std::move(*stack));
    } else {
      skipped_paths.push_back(path);
    }
  }
  log_skipped_files(
      fmt::format("all arrays are smaller than {0} x {0}", kMinAutoSelectedAxisLength),
      skipped_paths);
  return stacks;
}

}  // namespace denoise::io
