#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace denoise::io {

/// Writes tensors from any device, copying one at a time to the host. The write is not atomic.
void write_safetensors(const std::filesystem::path& path,
                       const std::map<std::string, at::Tensor>& tensors);

/// A safetensors file whose tensors are read on demand, into new CPU tensors. Thread-safe.
class SafetensorsFile {
 public:
  /// Validates the header against the file size. Throws InputError with the path and the cause.
  explicit SafetensorsFile(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& get_path() const { return path_; }

  /// Throws InputError if the file has no tensor `name`.
  [[nodiscard]] at::Tensor read_tensor(const std::string& name) const;

  /// The tensors whose names start with `prefix`, keyed by their names without it.
  [[nodiscard]] std::map<std::string, at::Tensor> read_tensors(
      const std::string& prefix = {}) const;

 private:
  struct Entry {
    at::ScalarType dtype = at::kFloat;
    std::vector<int64_t> shape;
    int64_t offset = 0;  // in bytes, from the start of the file
  };

  void parse_header(const std::string& header_text);

  std::filesystem::path path_;
  std::map<std::string, Entry> entries_;
};

}  // namespace denoise::io
