#pragma once

#include <cmath>
#include <cstdlib>

#include "ct/fbp.h"
#include "ct/geometry.h"
#include "ct/projector.h"
#include "support/ct_fixtures.h"

namespace denoise::ct {

/// Returns the relative L2 error.
inline double compute_relative_error(const Pixels& actual, const Pixels& expected) {
  double squared_error = 0;
  double squared_norm = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    squared_error += std::pow(actual[i] - expected[i], 2);
    squared_norm += std::pow(expected[i], 2);
  }
  return std::sqrt(squared_error / squared_norm);
}

inline Pixels project_image(const Pixels& image) {
  Pixels sinogram(kSinogramExtent.get_pixel_count());
  forward_project(image, sinogram);
  return sinogram;
}

inline Pixels reconstruct_image(const Pixels& sinogram, const FbpOptions& options = {}) {
  Pixels image(kImageExtent.get_pixel_count());
  create_cpu_fbp(options)->reconstruct(sinogram, image);
  return image;
}

/// A position in meters, relative to the image center.
struct Point {
  double x = 0;
  double y = 0;
};

/// Returns the distance in meters between `point` and the center of a pixel.
inline double compute_distance(Point point, int64_t pixel_index) {
  const auto [i, j] = std::lldiv(pixel_index, kImageSize);
  return std::hypot((static_cast<double>(i) - kCenterPixel) * kPixelWidth - point.x,
                    (static_cast<double>(j) - kCenterPixel) * kPixelWidth - point.y);
}

/// Returns the sinogram of a radially symmetric object. `integrate_ray(distance)` is the integral
/// along a ray at the signed `distance` from `center`.
template <typename RayIntegral>
Pixels compute_radial_sinogram(Point center, const RayIntegral& integrate_ray) {
  Pixels sinogram;
  for (int angle_index = 0; angle_index < kAngleCount; ++angle_index) {
    const double angle = get_angle(angle_index);
    const double projected_center = center.x * std::cos(angle) + center.y * std::sin(angle);
    for (int bin_index = 0; bin_index < kBinCount; ++bin_index) {
      const double distance = (bin_index - kCenterBin) * kBinWidth - projected_center;
      sinogram.push_back(static_cast<float>(integrate_ray(distance)));
    }
  }
  return sinogram;
}

}  // namespace denoise::ct
