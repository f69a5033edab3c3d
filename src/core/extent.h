#pragma once

#include <compare>
#include <cstdint>

namespace denoise {

/// The maximum height and width of an image, in pixels.
inline constexpr int kMaxImageSide = 32768;

/// The size of an image, in pixels.
struct Extent {
  int height = 0;
  int width = 0;

  [[nodiscard]] constexpr int64_t get_pixel_count() const { return int64_t{height} * width; }
  auto operator<=>(const Extent&) const = default;
};

/// A position in pixels, relative to the top-left corner of an image.
struct Offset {
  int y = 0;
  int x = 0;

  auto operator<=>(const Offset&) const = default;
};

/// An axis-aligned rectangle of pixels. `origin` is its top-left corner.
struct Rect {
  Offset origin;
  Extent extent;

  auto operator<=>(const Rect&) const = default;
};

}  // namespace denoise
