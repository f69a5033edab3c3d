#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "data/dataset.h"
#include "data/options.h"

namespace denoise::data {

enum class Split : uint8_t { kTrain, kValidation };

/// Properties of a source. The defaults describe fixed images with values from 0 to 1.
struct DatasetMetadata {
  /// Changes with the slices, their order and the split, but not with the location of the files.
  /// A run resumes only on data with the same fingerprint.
  std::string fingerprint{};

  /// The stored input values that were normalized to 0 and 1. Never kAuto.
  ValueRange value_range{.kind = ValueRange::Kind::kExplicit};

  /// Whether the inputs are reconstructions of sinograms, on LoDoPaB-CT's attenuation scale.
  bool is_reconstructed = false;

  /// Whether the training inputs differ between epochs.
  bool has_fresh_noise = false;

  /// Photons per detector bin, if the noise of the validation inputs is simulated.
  std::optional<double> validation_photon_count{};
};

/// Provides the training and validation pairs of a run. A program with other data implements
/// open_split() and get_metadata(); InMemoryReader adapts its pixel arrays.
///
/// Use a source from one thread at a time. The datasets that it returns keep their readers alive
/// and are read by several threads concurrently.
class DataSource {
 public:
  DataSource() = default;
  DataSource(const DataSource&) = delete;
  DataSource& operator=(const DataSource&) = delete;
  virtual ~DataSource() = default;

  /// Returns a non-empty split. It is called repeatedly, so it should not read pixels each time.
  ///
  /// `epoch` is zero-based, and nullopt outside the training loop (validation, statistics). Only
  /// the pixel values of the training inputs may depend on it, reproducibly, and only if
  /// DatasetMetadata::has_fresh_noise is set. Throws InputError for unusable data.
  [[nodiscard]] virtual Dataset open_split(Split split, std::optional<int> epoch) const = 0;

  /// Throws InputError for unusable data.
  [[nodiscard]] virtual DatasetMetadata get_metadata() const = 0;

  /// Makes the readers' pooled buffers resident, so that the memory in use matches the memory plan
  /// from the first step. Called before each training epoch.
  virtual void prefault_workspaces() const {}
};

}  // namespace denoise::data
