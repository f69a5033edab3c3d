#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/adjacency/slice_adjacency.h"
#include "data/options.h"
#include "inference/inference_map.h"
#include "io/format.h"

namespace denoise::inference {

/// The location of an input's slices among the slices from which their neighbors are read.
struct NeighborSource {
  std::shared_ptr<const io::SliceReader> slices;  // in stored values
  std::shared_ptr<const data::SliceAdjacency> adjacency;
  std::vector<int64_t> indices;  // in `slices`, for each slice of the input
};

/// A stack of images in stored values, with its mapping to the network's input.
struct ModelInput {
  io::Stack stack;               // sinograms are reconstructed when they are read
  data::ValueRange value_range;  // the selected `data.values`
  InferenceMap map;
  std::string description;     // of the FBP or the value mapping; part of an output's provenance
  std::string domain_shift{};  // the DomainMismatch::kind that was allowed; empty if there is none
  std::optional<NeighborSource> neighbors{};  // set for a network that reads adjacent slices
};

/// The concatenated slices of several inputs. Immutable and thread-safe.
class InputSequence {
 public:
  struct SliceLocation {
    size_t input_index = 0;
    int64_t local_index = 0;  // of the slice in that input
  };

  /// `inputs` must not be empty.
  explicit InputSequence(std::vector<ModelInput> inputs);

  [[nodiscard]] const std::vector<ModelInput>& get_inputs() const { return inputs_; }
  [[nodiscard]] const io::SliceReader& get_reader() const { return *reader_; }
  [[nodiscard]] SliceLocation locate_slice(int64_t slice_index) const;

  [[nodiscard]] const InferenceMap& get_map(int64_t slice_index) const {
    return inputs_[locate_slice(slice_index).input_index].map;
  }

  /// The channels of a network input, including those of the adjacent slices.
  [[nodiscard]] int get_stacked_channel_count() const;

  /// Reads a full slice with its neighbors, in stored values: [stacked channels, height, width].
  /// Throws InputError for a NaN or an infinity.
  void read_stacked_slices(int64_t slice_index, std::span<float> pixels) const;

  /// The first nonempty `domain_shift` of the inputs, or an empty string.
  [[nodiscard]] std::string find_domain_shift() const;

 private:
  std::vector<ModelInput> inputs_;
  std::vector<int64_t> offsets_;  // the index of each input's first slice
  std::shared_ptr<const io::SliceReader> reader_;
};

/// Sets the `neighbors` of each input. `adjacency` describes the concatenated slices of `inputs`.
void attach_neighbors(std::span<ModelInput> inputs, data::SliceAdjacency adjacency);

/// Concatenates the slices of `stacks`.
std::shared_ptr<const io::SliceReader> join_stacks(std::span<const io::Stack> stacks);

}  // namespace denoise::inference
