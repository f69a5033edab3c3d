#include "ct/phantom.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ct/geometry.h"

namespace denoise::ct {
namespace {

constexpr double kAirHu = -1000;
constexpr double kLungHu = -850;
constexpr double kFatHu = -100;
constexpr double kMuscleHu = 45;
constexpr double kMarrowHu = 220;

/// Coordinates are in pixels from the image center; +x is the patient's left and +y is posterior.
struct Ellipse {
  double x = 0;
  double y = 0;
  double radius_x = 1;
  double radius_y = 1;
  double rotation = 0;  // radians
};

Ellipse expand_ellipse(const Ellipse& ellipse, double margin) {
  return {ellipse.x, ellipse.y, ellipse.radius_x + margin, ellipse.radius_y + margin,
          ellipse.rotation};
}

/// Rasterizes random ellipses in Hounsfield units. `lateral_sign` is -1 for the patient's right and
/// 1 for the left.
class PhantomGenerator {
 public:
  explicit PhantomGenerator(Random& random)
      : random_(random), hu_image_(kImageExtent.get_pixel_count(), kAirHu) {}

  std::vector<float> generate_image() {
    const Ellipse ribcage{sample_uniform(-8, 8), sample_uniform(-8, 8), sample_uniform(150, 180),
                          sample_uniform(108, 138)};
    const Ellipse muscle = expand_ellipse(ribcage, sample_uniform(16, 28));
    const Ellipse fat = expand_ellipse(muscle, sample_uniform(6, 26));
    fill_ellipse(expand_ellipse(fat, 2.5), kMuscleHu);  // skin
    fill_ellipse(fat, kFatHu);
    fill_ellipse(muscle, kMuscleHu);
    fill_ellipse(expand_ellipse(ribcage, 11), kFatHu / 2);
    fill_ellipse(expand_ellipse(ribcage, 8), kMuscleHu);
    for (const double lateral_sign : {-1.0, 1.0}) draw_lung(ribcage, lateral_sign);
    draw_mediastinum(ribcage);
    draw_skeleton(ribcage);

    std::vector<float> image(hu_image_.size());
    std::ranges::transform(hu_image_, image.begin(), [](double hu) {
      return static_cast<float>(std::clamp(normalize_hu(hu), 0.0, 1.0));
    });
    return image;
  }

 private:
  double sample_uniform(double low, double high) { return random_.sample_uniform(low, high); }

  /// Blends the edge over about two pixels, to approximate a scanner's point spread function.
  void fill_ellipse(const Ellipse& ellipse, double hu) {
    const double bounding_radius = std::max(ellipse.radius_x, ellipse.radius_y) + 2;
    const auto to_index = [](double coordinate) {
      return std::clamp(static_cast<int>(coordinate + kCenterPixel), 0, kImageSize - 1);
    };
    const double cosine = std::cos(ellipse.rotation);
    const double sine = std::sin(ellipse.rotation);
    const int last_i = to_index(ellipse.x + bounding_radius);
    const int last_j = to_index(ellipse.y + bounding_radius);
    for (int i = to_index(ellipse.x - bounding_radius); i <= last_i; ++i) {
      for (int j = to_index(ellipse.y - bounding_radius); j <= last_j; ++j) {
        const double x = i - kCenterPixel - ellipse.x;
        const double y = j - kCenterPixel - ellipse.y;
        const double u = (x * cosine + y * sine) / ellipse.radius_x;
        const double v = (y * cosine - x * sine) / ellipse.radius_y;
        const double radius = std::sqrt(u * u + v * v);
        const double slope = std::sqrt(u * u / (ellipse.radius_x * ellipse.radius_x) +
                                       v * v / (ellipse.radius_y * ellipse.radius_y));
        // First-order signed distance to the edge in pixels, positive inside.
        const double distance = slope > 0 ? (1 - radius) * radius / slope : bounding_radius;
        const double coverage = std::clamp(0.5 + distance / 2.5, 0.0, 1.0);
        double& value = hu_image_[i * kImageSize + j];
        value += (hu - value) * coverage * coverage * (3 - 2 * coverage);
      }
    }
  }

  void draw_lung(const Ellipse& ribcage, double lateral_sign) {
    const Ellipse lung{ribcage.x + lateral_sign * 0.5 * ribcage.radius_x,
                       ribcage.y + sample_uniform(0, 6),
                       sample_uniform(0.4, 0.45) * ribcage.radius_x,
                       sample_uniform(0.76, 0.84) * ribcage.radius_y, -lateral_sign * 0.12};
    fill_ellipse(lung, kLungHu + sample_uniform(-50, 50));
    // Vessels cross the slice at random angles; their width decreases with distance from the hilum.
    for (int vessel_count = random_.sample_int(60, 110); vessel_count > 0; --vessel_count) {
      const double radius = 0.92 * std::sqrt(sample_uniform(0, 1));
      const double angle = sample_uniform(0, 2 * std::numbers::pi);
      const double x = lung.x + lung.radius_x * radius * std::cos(angle);
      const double y = lung.y + lung.radius_y * radius * std::sin(angle);
      const double lateral_offset = x - (lung.x - lateral_sign * lung.radius_x);
      const double width =
          0.7 + sample_uniform(0.1, 5) * std::exp(-std::hypot(lateral_offset, y - lung.y) / 55);
      const double length = width * (1 + 6 * std::pow(sample_uniform(0, 1), 3));
      const double rotation = std::atan2(y - lung.y, lateral_offset) + sample_uniform(-0.5, 0.5);
      fill_ellipse({x, y, length, width, rotation}, std::min(kMuscleHu, kLungHu + 400 * width));
    }
    if (sample_uniform(0, 1) < 0.3) {
      const Ellipse nodule{lung.x + sample_uniform(-25, 25), lung.y + sample_uniform(-55, 55),
                           sample_uniform(4, 11), sample_uniform(4, 11)};
      fill_ellipse(nodule, 20);
    }
  }

  void draw_mediastinum(const Ellipse& ribcage) {
    const bool has_contrast_agent = sample_uniform(0, 1) >= 0.5;
    const double blood_hu = has_contrast_agent ? sample_uniform(150, 350) : sample_uniform(35, 60);
    const Ellipse heart{ribcage.x + sample_uniform(0, 25), ribcage.y - 0.3 * ribcage.radius_y,
                        sample_uniform(40, 75), sample_uniform(36, 55), sample_uniform(-0.7, 0)};
    fill_ellipse(expand_ellipse(heart, sample_uniform(3, 8)), kFatHu);
    fill_ellipse(heart, kMuscleHu);
    for (const double lateral_sign : {-1.0, 1.0}) {
      fill_ellipse({heart.x + lateral_sign * 0.4 * heart.radius_x, heart.y + sample_uniform(-8, 8),
                    sample_uniform(0.25, 0.36) * heart.radius_x,
                    sample_uniform(0.35, 0.6) * heart.radius_y, sample_uniform(-0.6, 0.6)},
                   blood_hu + sample_uniform(-15, 15));
      const Ellipse bronchus{ribcage.x + lateral_sign * sample_uniform(14, 34),
                             ribcage.y + sample_uniform(18, 28), sample_uniform(5, 10),
                             sample_uniform(4, 7), sample_uniform(-1, 1)};
      fill_ellipse(expand_ellipse(bronchus, 2.5), kMuscleHu);
      fill_ellipse(bronchus, kAirHu);
    }
    const double aorta_radius = sample_uniform(14, 20);
    const Ellipse aorta{ribcage.x + sample_uniform(28, 38), ribcage.y + 0.42 * ribcage.radius_y,
                        aorta_radius, aorta_radius};
    fill_ellipse(aorta, blood_hu);
  }

  void draw_bone(const Ellipse& ellipse) {
    fill_ellipse(ellipse, sample_uniform(600, 1100));
    fill_ellipse(expand_ellipse(ellipse, -2.5), kMarrowHu + sample_uniform(-70, 70));
  }

  void draw_skeleton(const Ellipse& ribcage) {
    const Ellipse vertebra{ribcage.x, ribcage.y + 0.68 * ribcage.radius_y, sample_uniform(21, 27),
                           sample_uniform(18, 23)};
    const double spinal_canal_y = vertebra.y + vertebra.radius_y + 9;
    draw_bone({vertebra.x, spinal_canal_y + 22, 5, sample_uniform(14, 22)});
    draw_bone({vertebra.x, spinal_canal_y + 7, sample_uniform(32, 44), 7});
    draw_bone(vertebra);
    fill_ellipse({vertebra.x, spinal_canal_y, 12, 10}, 25);
    const Ellipse sternum{ribcage.x, ribcage.y - ribcage.radius_y - 2, sample_uniform(16, 24),
                          sample_uniform(6, 8)};
    draw_bone(sternum);

    const double angle_offset = sample_uniform(0, 0.25);
    for (const double lateral_sign : {-1.0, 1.0}) {
      for (int rib_index = 0; rib_index < 5; ++rib_index) {
        const double angle = -1.1 + angle_offset + 0.5 * rib_index + sample_uniform(-0.05, 0.05);
        const double radius_x = lateral_sign * (ribcage.radius_x + 3);
        const double radius_y = ribcage.radius_y + 3;
        draw_bone({ribcage.x + radius_x * std::cos(angle), ribcage.y + radius_y * std::sin(angle),
                   sample_uniform(10, 20), sample_uniform(4.5, 6.5),
                   std::atan2(radius_y * std::cos(angle), -radius_x * std::sin(angle))});
      }
    }
  }

  Random& random_;
  std::vector<double> hu_image_;
};

}  // namespace

std::vector<float> generate_chest_phantom(Random& random) {
  return PhantomGenerator(random).generate_image();
}

}  // namespace denoise::ct
