#include "io/file_listing.h"

#include <fnmatch.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <map>
#include <set>
#include <span>

#include "core/error.h"

namespace denoise::io {
namespace {

namespace fs = std::filesystem;
using PatternComponents = std::span<const std::string>;

constexpr std::string_view kAnyDepth = "**";

std::string to_lowercase(std::string text) {
  for (char& character : text) {
    character = static_cast<char>(std::tolower(static_cast<unsigned char>(character)));
  }
  return text;
}

bool is_ignored_name(const std::string& name) {
  static const std::set<std::string_view> system_directories{
      "lost+found", "System Volume Information", "$RECYCLE.BIN", "__MACOSX", "@eaDir", "#recycle"};
  return name.starts_with('.') || system_directories.contains(name);
}

bool matches_component(const std::string& component, const std::string& name) {
  return ::fnmatch(component.c_str(), name.c_str(), 0) == 0;
}

class DirectoryWalker {
 public:
  /// The unmatched pattern components and the remaining depth below a directory.
  struct State {
    PatternComponents pattern;
    int max_depth;
  };

  FileListing walk_tree(const fs::path& root_directory, const State& state) {
    visit_directory(root_directory, state);
    // Links are followed last, so that a directory inside the tree is listed by its real path.
    while (!pending_links_.empty()) {
      const auto link = pending_links_.extract(pending_links_.begin());
      if (!visit_directory(link.key(), link.mapped())) {
        listing_.ignored_paths.push_back(link.key());
      }
    }
    for (std::vector<fs::path>* paths : {&listing_.files, &listing_.ignored_paths}) {
      std::ranges::sort(*paths, is_in_natural_order, &fs::path::native);
      paths->erase(std::ranges::unique(*paths).begin(), paths->end());
    }
    return std::move(listing_);
  }

 private:
  /// Returns false if the directory was already visited.
  bool visit_directory(const fs::path& directory, const State& state) {
    std::error_code error;
    const fs::path canonical_path = fs::canonical(directory, error);
    if (!error && !visited_directories_.emplace(canonical_path, state.pattern.size()).second) {
      return false;
    }
    fs::directory_iterator entry;
    if (!error) entry = fs::directory_iterator(directory, error);
    for (; !error && entry != fs::directory_iterator(); entry.increment(error)) {
      visit_entry(*entry, state);
    }
    if (error) {
      throw InputError(
          "cannot list the directory {}: {}; make it readable, or remove it from the input",
          directory.string(), error.message());
    }
    return true;
  }

  void visit_entry(const fs::directory_entry& entry, const State& state) {
    const auto [pattern, max_depth] = state;
    const std::string name = entry.path().filename().string();
    if (!pattern.empty() && !matches_component(pattern.front(), name)) return;
    if (is_ignored_name(name)) {
      listing_.ignored_paths.push_back(entry.path());
      return;
    }
    PatternComponents remaining_pattern = pattern.subspan(pattern.empty() ? 0 : 1);
    if (!pattern.empty() && pattern.front() == kAnyDepth) {
      visit_entry(entry, {remaining_pattern, max_depth});
      remaining_pattern = pattern;
    }
    std::error_code error;
    const bool is_link = entry.is_symlink(error);
    if (entry.is_directory(error)) {
      if (max_depth <= 0) return;
      if (is_link) {
        pending_links_.emplace(entry.path(), State{remaining_pattern, max_depth - 1});
      } else {
        visit_directory(entry.path(), {remaining_pattern, max_depth - 1});
      }
    } else if (error && is_link && !has_auxiliary_name(entry.path())) {
      throw InputError("{} is a broken link to {} ({}); restore its target, or remove the link",
                       entry.path().string(), fs::read_symlink(entry.path()).string(),
                       error.message());
    } else if (remaining_pattern.empty()) {
      listing_.files.push_back(entry.path());
    }
  }

  FileListing listing_;
  // Pairs of a canonical path and the remaining pattern length.
  std::set<std::pair<fs::path, size_t>> visited_directories_;
  std::multimap<fs::path, State> pending_links_;
};

/// The literal text before, between and after the wildcards of a pattern component.
std::vector<std::string> split_at_wildcards(const std::string& component) {
  std::vector<std::string> literals(1);
  for (size_t index = 0; index < component.size(); ++index) {
    const char character = component[index];
    const size_t bracket_end =
        character == '[' ? component.find(']', index + 2) : std::string::npos;
    if (bracket_end != std::string::npos) index = bracket_end;
    if (character == '*' || character == '?' || bracket_end != std::string::npos) {
      literals.emplace_back();
    } else {
      literals.back() += character;
    }
  }
  return literals;
}

std::string strip_component_literals(const std::string& component, std::string name) {
  const std::vector<std::string> literals = split_at_wildcards(component);
  name.erase(0, literals.front().size());
  name.resize(name.size() - std::min(name.size(), literals.back().size()));
  for (size_t index = 1, offset = 0; index + 1 < literals.size(); ++index) {
    if (literals[index].empty()) continue;
    offset = name.find(literals[index], offset);
    if (offset == std::string::npos) break;
    name.replace(offset++, literals[index].size(), 1, ' ');  // separates adjacent numbers
  }
  return name;
}

}  // namespace

FileListing find_files(const fs::path& directory, const PathPattern& pattern, int max_depth) {
  return DirectoryWalker().walk_tree(directory, {pattern, max_depth});
}

std::vector<fs::path> list_files(const fs::path& directory, int max_depth) {
  return find_files(directory, {}, max_depth).files;
}

fs::path strip_literals(const PathPattern& pattern, const fs::path& relative_path) {
  fs::path stripped_path;
  PatternComponents remaining_pattern(pattern);
  for (const fs::path& component : relative_path) {
    if (remaining_pattern.size() > 1 && remaining_pattern.front() == kAnyDepth &&
        matches_component(remaining_pattern[1], component.string())) {
      remaining_pattern = remaining_pattern.subspan(1);
    }
    if (remaining_pattern.empty() || remaining_pattern.front() == kAnyDepth) {
      stripped_path /= component;
      continue;
    }
    const std::string matched_text =
        strip_component_literals(remaining_pattern.front(), component.string());
    if (!matched_text.empty()) stripped_path /= matched_text;
    remaining_pattern = remaining_pattern.subspan(1);
  }
  return stripped_path;
}

bool has_wildcard(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

bool is_in_natural_order(const std::string& first, const std::string& second) {
  return ::strverscmp(first.c_str(), second.c_str()) < 0;
}

std::string mask_numbers(std::string_view name) {
  std::string masked_name;
  for (const char character : name) {
    if (character < '0' || character > '9') {
      masked_name += character;
    } else if (!masked_name.ends_with('#')) {
      masked_name += '#';
    }
  }
  return masked_name;
}

bool has_auxiliary_name(const fs::path& file_path) {
  static const std::set<std::string_view> extensions{
      ".bat", ".cfg",  ".chm", ".conf", ".css",  ".csv",   ".db",  ".dll",   ".doc", ".docx",
      ".err", ".exe",  ".htm", ".html", ".ico",  ".inf",   ".ini", ".jar",   ".js",  ".json",
      ".lnk", ".lock", ".log", ".m",    ".md",   ".md5",   ".odt", ".ods",   ".pdf", ".pptx",
      ".py",  ".rst",  ".rtf", ".sh",   ".so",   ".svg",   ".tsv", ".toml",  ".txt", ".xls",
      ".xml", ".xlsx", ".yml", ".yaml", ".sha1", ".ipynb", ".url", ".sha256"};
  static const std::set<std::string_view> names{"dicomdir", "license",    "licence", "lockfile",
                                                "md5sums",  "sha256sums", "readme",  "version"};
  return extensions.contains(get_lowercase_extension(file_path)) ||
         names.contains(to_lowercase(file_path.filename().string()));
}

std::string get_lowercase_extension(const fs::path& file_path) {
  const std::string extension = to_lowercase(file_path.extension().string());
  const bool is_compressed_nifti =
      extension == ".gz" && get_lowercase_extension(file_path.stem()) == ".nii";
  return is_compressed_nifti ? ".nii.gz" : extension;
}

fs::path remove_extension(const fs::path& file_path) {
  const std::string& text = file_path.native();
  return text.substr(0, text.size() - get_lowercase_extension(file_path).size());
}

std::string format_file_count(const std::vector<fs::path>& file_paths) {
  return fmt::format("{} file{}", file_paths.size(), file_paths.size() == 1 ? "" : "s");
}

std::string format_file_list(const std::vector<fs::path>& file_paths) {
  constexpr size_t kMaxListedCount = 5;
  std::string text;
  for (const fs::path& file_path :
       std::span(file_paths).first(std::min(file_paths.size(), kMaxListedCount))) {
    text += (text.empty() ? "" : ", ") + file_path.string();
  }
  return file_paths.size() > kMaxListedCount ? text + ", ..." : text;
}

void log_skipped_files(std::string_view reason, const std::vector<fs::path>& file_paths) {
  if (file_paths.empty()) return;
  spdlog::info("Skipping {} ({}): {}", format_file_count(file_paths), reason,
               format_file_list(file_paths));
}

}  // namespace denoise::io
