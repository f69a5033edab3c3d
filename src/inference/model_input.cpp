#include "inference/model_input.h"

#include <algorithm>
#include <utility>

#include "io/concat_reader.h"

namespace denoise::inference {

InputSequence::InputSequence(std::vector<ModelInput> inputs) : inputs_(std::move(inputs)) {
  std::vector<std::shared_ptr<const io::SliceReader>> readers;
  int64_t offset = 0;
  for (const ModelInput& input : inputs_) {
    readers.push_back(input.stack.reader);
    offsets_.push_back(std::exchange(offset, offset + input.stack.reader->get_slice_count()));
  }
  reader_ = std::make_shared<io::ConcatReader>(std::move(readers));
}

InputSequence::SliceLocation InputSequence::locate_slice(int64_t slice_index) const {
  const auto offset = std::ranges::upper_bound(offsets_, slice_index) - 1;
  return {static_cast<size_t>(offset - offsets_.begin()), slice_index - *offset};
}

int InputSequence::get_stacked_channel_count() const {
  const auto& neighbors = inputs_.front().neighbors;
  return reader_->get_channel_count() *
         (neighbors ? neighbors->adjacency->get_stacked_slice_count() : 1);
}

void InputSequence::read_stacked_slices(int64_t slice_index, std::span<float> pixels) const {
  const Rect region{{}, reader_->get_slice_extent(slice_index)};
  const auto [input_index, local_index] = locate_slice(slice_index);
  if (const auto& neighbors = inputs_[input_index].neighbors) {
    neighbors->adjacency->read_stacked_slices(*neighbors->slices, neighbors->indices[local_index],
                                              region, pixels);
  } else {
    io::read_finite_region(*reader_, slice_index, region, pixels);
  }
}

std::string InputSequence::find_domain_shift() const {
  for (const ModelInput& input : inputs_) {
    if (!input.domain_shift.empty()) return input.domain_shift;
  }
  return {};
}

void attach_neighbors(std::span<ModelInput> inputs, data::SliceAdjacency adjacency) {
  std::vector<io::Stack> stacks(inputs.size());
  std::ranges::transform(inputs, stacks.begin(), &ModelInput::stack);
  const NeighborSource source{
      join_stacks(stacks), std::make_shared<data::SliceAdjacency>(std::move(adjacency)), {}};
  int64_t next_index = 0;
  for (ModelInput& input : inputs) {
    std::vector<int64_t>& indices = input.neighbors.emplace(source).indices;
    indices.resize(input.stack.reader->get_slice_count());
    for (int64_t& index : indices) index = next_index++;
  }
}

std::shared_ptr<const io::SliceReader> join_stacks(std::span<const io::Stack> stacks) {
  std::vector<std::shared_ptr<const io::SliceReader>> readers;
  readers.reserve(stacks.size());
  for (const io::Stack& stack : stacks) readers.push_back(stack.reader);
  return std::make_shared<io::ConcatReader>(std::move(readers));
}

}  // namespace denoise::inference
