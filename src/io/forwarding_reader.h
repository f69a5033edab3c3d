#pragma once

#include <memory>
#include <utility>

#include "io/slice_reader.h"

namespace denoise::io {

/// The base class of a reader that wraps another. Each method forwards to the source.
class ForwardingReader : public SliceReader {
 public:
  explicit ForwardingReader(std::shared_ptr<const SliceReader> source)
      : source_(std::move(source)) {}

  [[nodiscard]] int64_t get_slice_count() const override { return source_->get_slice_count(); }
  [[nodiscard]] Extent get_extent() const override { return source_->get_extent(); }
  [[nodiscard]] Extent get_slice_extent(int64_t index) const override {
    return source_->get_slice_extent(index);
  }
  [[nodiscard]] int get_channel_count() const override { return source_->get_channel_count(); }
  void read_region(int64_t index, const Rect& region, std::span<float> pixels) const override {
    source_->read_region(index, region, pixels);
  }
  [[nodiscard]] std::string describe_slice(int64_t index) const override {
    return source_->describe_slice(index);
  }
  [[nodiscard]] Bytes get_workspace_bytes(int thread_count) const override {
    return source_->get_workspace_bytes(thread_count);
  }
  [[nodiscard]] Bytes get_index_bytes() const override { return source_->get_index_bytes(); }

 protected:
  [[nodiscard]] const SliceReader& get_source() const { return *source_; }

 private:
  std::shared_ptr<const SliceReader> source_;
};

}  // namespace denoise::io
