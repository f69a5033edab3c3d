#include "diagnosis/oom_message.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "core/error.h"

// All patterns in this file match the output of normalize_text().
namespace denoise::diagnosis {
namespace {

constexpr size_t kNotFound = std::string_view::npos;
// All units are binary: older versions of the MPS allocator print GiB as "GB".
constexpr std::array<std::string_view, 8> kUnits{"bytes", "kib", "mib", "gib",
                                                 "tib",   "kb",  "mb",  "gb"};
constexpr std::string_view kRequestPattern = "triedtoallocate";
constexpr std::string_view kNumberCharacters = "0123456789.";

/// Converts to lowercase and removes the whitespace and quotation marks that terminals and mail
/// clients insert, even within a word. Converts a decimal comma to a point.
std::string normalize_text(std::string_view text) {
  std::string normalized_text;
  for (const unsigned char character : text) {
    if (std::isdigit(character) && normalized_text.ends_with(',')) normalized_text.back() = '.';
    if (std::isalnum(character) || character == '.' || character == ',' || character == ';') {
      normalized_text += static_cast<char>(std::tolower(character));
    }
  }
  return normalized_text;
}

bool contains_pattern(std::string_view text, std::string_view pattern) {
  return text.find(pattern) != kNotFound;
}

std::optional<Bytes> parse_leading_size(std::string_view text) {
  const size_t number_length = std::min(text.find_first_not_of(kNumberCharacters), text.size());
  for (const std::string_view unit : kUnits) {
    // Pass only the first letter of the unit, which parse_bytes interprets as binary.
    if (text.substr(number_length).starts_with(unit)) {
      return parse_bytes(text.substr(0, number_length + 1));
    }
  }
  return std::nullopt;
}

std::optional<Bytes> parse_trailing_size(std::string_view text) {
  for (const std::string_view unit : kUnits) {
    if (!text.ends_with(unit)) continue;
    const std::string_view prefix = text.substr(0, text.size() - unit.size());
    size_t number_offset = prefix.find_last_not_of(kNumberCharacters) + 1;
    if (text[number_offset] == '.') ++number_offset;  // the period of the preceding sentence
    return parse_leading_size(text.substr(number_offset));
  }
  return std::nullopt;
}

std::optional<Bytes> parse_size_after(std::string_view text, std::string_view pattern) {
  const size_t offset = text.find(pattern);
  if (offset == kNotFound) return std::nullopt;
  return parse_leading_size(text.substr(offset + pattern.size()));
}

std::optional<Bytes> parse_size_before(std::string_view text, std::string_view pattern) {
  const size_t offset = text.find(pattern);
  if (offset == kNotFound) return std::nullopt;
  return parse_trailing_size(text.substr(0, offset));
}

Bytes require_size(std::optional<Bytes> size_bytes, std::string_view field_name) {
  constexpr Bytes kMaxSizeBytes = Bytes{1} << 55U;  // larger sizes overflow sums and percentages
  if (size_bytes && *size_bytes < kMaxSizeBytes) return *size_bytes;
  throw InputError("the message has no valid size for the {} memory; paste the complete message",
                   field_name);
}

/// Up to PyTorch 2.0: "(GPU 0; X total capacity; X already allocated; X free; X reserved ...)".
GpuStatistics parse_legacy_statistics(std::string_view text) {
  GpuStatistics gpu;
  gpu.capacity_bytes = require_size(parse_size_before(text, "totalcapacity"), "total");
  gpu.allocated_bytes = require_size(parse_size_before(text, "alreadyallocated"), "allocated");
  gpu.free_bytes = require_size(parse_size_before(text, "free"), "free");
  if (const auto reserved_bytes = parse_size_before(text, "reserved")) {
    gpu.cached_bytes = std::max<Bytes>(0, *reserved_bytes - gpu.allocated_bytes);
  } else {
    // The earliest versions report "cached", which excludes live tensors.
    gpu.cached_bytes = require_size(parse_size_before(text, "cached"), "reserved");
  }
  return gpu;
}

/// In a container, PyTorch cannot match its process ID and lists itself among the other processes.
/// It is then assumed to be the smallest process that uses at least the reserved memory.
std::optional<Bytes> parse_process_bytes(std::string_view text, Bytes reserved_bytes) {
  if (contains_pattern(text, "thisprocesshas")) return parse_size_after(text, "thisprocesshas");
  constexpr std::string_view kUsagePattern = "memoryinuse";
  std::optional<Bytes> process_bytes;
  for (size_t offset = text.find(kUsagePattern); offset != kNotFound;
       offset = text.find(kUsagePattern, offset + 1)) {
    const auto used_bytes = parse_trailing_size(text.substr(0, offset));
    if (!used_bytes || *used_bytes < reserved_bytes) continue;
    if (!process_bytes || *used_bytes < *process_bytes) process_bytes = used_bytes;
  }
  return process_bytes;
}

/// Since PyTorch 2.1: "GPU 0 has a total capacity of X of which X is free. ...".
GpuStatistics parse_current_statistics(std::string_view text) {
  GpuStatistics gpu;
  gpu.capacity_bytes = require_size(parse_size_before(text, "ofwhich"), "total");
  gpu.free_bytes = require_size(parse_size_before(text, "isfree"), "free");
  gpu.allocated_bytes = require_size(parse_size_before(text, "isallocatedbypytorch"), "allocated");
  gpu.cached_bytes = require_size(parse_size_before(text, "isreservedbypytorch"), "reserved");
  gpu.graph_pool_bytes =
      std::min(parse_size_before(text, "allocatedinprivatepools").value_or(0), gpu.allocated_bytes);
  gpu.process_bytes = parse_process_bytes(text, gpu.get_reserved_bytes());
  // Windows drivers report an invalid process size.
  if (gpu.process_bytes > gpu.capacity_bytes) gpu.process_bytes.reset();
  return gpu;
}

/// "(MPS allocated: X, other allocations: X, max allowed: X)".
MpsStatistics parse_mps_statistics(std::string_view text) {
  return {.allocated_bytes = require_size(parse_size_after(text, "mpsallocated"), "allocated"),
          .other_bytes = require_size(parse_size_after(text, "otherallocations"), "other"),
          .allowed_bytes = parse_size_after(text, "maxallowed")};
}

/// A pattern that identifies a message.
struct Marker {
  std::string_view pattern;
  MemoryKind kind;
};

constexpr std::array kMarkers{
    Marker{kRequestPattern, MemoryKind::kCuda},
    Marker{"hipoutofmemory.triedtoallocate", MemoryKind::kHip},
    Marker{"hiperroroutofmemory", MemoryKind::kHip},
    Marker{"xpuoutofmemory.triedtoallocate", MemoryKind::kXpu},
    Marker{"mpsbackendoutofmemory", MemoryKind::kMps},
    Marker{"memoryyoutriedtoallocate", MemoryKind::kHost},
    Marker{"memoryerrorunabletoallocate", MemoryKind::kHost},  // NumPy
    Marker{"iskilledbysignalkilled", MemoryKind::kHost},       // a DataLoader worker
    Marker{"outofsharedmemory", MemoryKind::kSharedMemory},
    Marker{"insufficientsharedmemory", MemoryKind::kSharedMemory},
    Marker{"unabletoallocatesharedmemory", MemoryKind::kSharedMemory},
    Marker{"unabletowritetofiletorch", MemoryKind::kSharedMemory},
};

/// Errors from the CUDA runtime, cuDNN and cuBLAS, which contain no sizes.
constexpr std::array<std::string_view, 3> kLibraryErrorPatterns{"outofmemory", "statusallocfailed",
                                                                "deviceallocationfailed"};

struct MarkerMatch {
  MemoryKind kind;
  size_t begin_offset;
  size_t end_offset;
};

/// Returns the match with the largest end offset; the longer match wins a tie.
std::optional<MarkerMatch> find_last_marker(std::string_view text) {
  constexpr size_t kMaxMpsMessageLength = 160;
  std::optional<MarkerMatch> last_match;
  for (const auto& [pattern, kind] : kMarkers) {
    const size_t begin_offset = text.rfind(pattern);
    if (begin_offset == kNotFound) continue;
    size_t end_offset = begin_offset + pattern.size();
    // The MPS allocator prints its statistics between the marker and the request.
    const size_t request_offset =
        text.substr(begin_offset, kMaxMpsMessageLength).find(kRequestPattern);
    if (kind == MemoryKind::kMps && request_offset != kNotFound) {
      end_offset = begin_offset + request_offset + kRequestPattern.size();
    }
    if (!last_match || end_offset > last_match->end_offset ||
        (end_offset == last_match->end_offset && begin_offset < last_match->begin_offset)) {
      last_match = {kind, begin_offset, end_offset};
    }
  }
  return last_match;
}

}  // namespace

OomMessage parse_oom_message(std::string_view text) {
  const std::string normalized_text = normalize_text(text);
  const std::optional<MarkerMatch> match = find_last_marker(normalized_text);
  if (!match) {
    for (const std::string_view pattern : kLibraryErrorPatterns) {
      if (contains_pattern(normalized_text, pattern)) return {};
    }
    throw InputError(
        "the text contains no out-of-memory message; paste PyTorch's complete error, such as "
        "\"CUDA out of memory. Tried to allocate ...\"");
  }

  const std::string_view body = std::string_view(normalized_text).substr(match->begin_offset);
  OomMessage message;
  message.kind = match->kind;
  if (message.kind == MemoryKind::kSharedMemory) return message;
  message.requested_bytes =
      parse_leading_size(std::string_view(normalized_text).substr(match->end_offset));
  if (message.kind == MemoryKind::kMps) {
    message.mps = parse_mps_statistics(body);
    require_size(message.requested_bytes, "requested");
    return message;
  }
  // PyTorch 2.1 and 2.2 print "capacty". Some versions of the XPU allocator omit the free memory,
  // which the diagnosis requires.
  if (message.kind == MemoryKind::kHost || !contains_pattern(body, "totalcapac") ||
      (message.kind == MemoryKind::kXpu && !contains_pattern(body, "isfree"))) {
    return message;
  }

  require_size(message.requested_bytes, "requested");
  message.gpu = contains_pattern(body, "hasatotalcapac") ? parse_current_statistics(body)
                                                         : parse_legacy_statistics(body);
  message.gpu->allowed_bytes = parse_size_before(body, "allowed;");
  if (message.gpu->capacity_bytes == 0) {
    throw InputError("the GPU capacity in the message is 0, expected a positive size");
  }
  return message;
}

}  // namespace denoise::diagnosis
