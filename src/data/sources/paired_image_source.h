#pragma once

#include <optional>

#include "data/sources/data_source.h"
#include "data/sources/pairing.h"
#include "data/split/holdout.h"

namespace denoise::data {

/// Pairs of noisy and clean images in any supported format, normalized by `data.values`.
///
/// The splits are opened, checked and logged on first use, so that open_stacks() does not apply the
/// checks that only training requires.
class PairedImageSource final : public DataSource {
 public:
  /// Staging leaves `disk_reserve_bytes` free. Throws InputError for an incomplete pair of paths.
  explicit PairedImageSource(DataOptions options, Bytes disk_reserve_bytes = 0);

  [[nodiscard]] Dataset open_split(Split split, std::optional<int> epoch) const override;
  [[nodiscard]] DatasetMetadata get_metadata() const override;

  /// Opens the splits unless they are open. Throws InputError for unusable data.
  void prepare_splits() const;

  /// Returns whether the validation slices are a subset of `data.inputs`.
  [[nodiscard]] bool uses_holdout() const { return options_.validation_inputs_path.empty(); }

  /// Opens and pairs the files that contain `split`, without reading or normalizing their pixels.
  /// The subset of open_split() indexes their concatenation. Throws InputError.
  [[nodiscard]] PairedStacks open_stacks(Split split) const;

  /// Returns the series of `stacks`, which is the result of open_stacks(`split`).
  [[nodiscard]] SliceAdjacency detect_split_series(Split split, const PairedStacks& stacks) const;

 private:
  DataOptions options_;
  Bytes disk_reserve_bytes_;
  mutable std::optional<DatasetSplits> splits_;
  mutable DatasetMetadata metadata_;
};

}  // namespace denoise::data
