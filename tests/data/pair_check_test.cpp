#include "data/checks/pair_check.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>

#include "core/error.h"
#include "data/synthetic_slices.h"

namespace denoise::data {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Dataset create_synthetic_dataset(int64_t slice_count, const PixelFunction& input,
                                 const PixelFunction& target) {
  return {std::make_shared<SyntheticReader>(slice_count, input),
          std::make_shared<SyntheticReader>(slice_count, target)};
}

/// Returns the error message of check_pairs(), or an empty string.
std::string get_check_error(int64_t slice_count, const PixelFunction& input,
                            const PixelFunction& target, const DataOptions& options = {},
                            PairUsage usage = PairUsage::kTraining) {
  Dataset dataset = create_synthetic_dataset(slice_count, input, target);
  try {
    check_pairs(dataset, options, usage);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

PixelFunction scale_image(const PixelFunction& image, double gain, double offset) {
  return
      [=](int64_t slice_index, int y, int x) { return gain * image(slice_index, y, x) + offset; };
}

PixelFunction clip_image(const PixelFunction& image) {
  return [=](int64_t slice_index, int y, int x) {
    return std::clamp(image(slice_index, y, x), 0.0, 1.0);
  };
}

PixelFunction shift_image(const PixelFunction& image, Offset shift) {
  return [=](int64_t slice_index, int y, int x) {
    return image(slice_index, y - shift.y, x - shift.x);
  };
}

PixelFunction blend_images(const PixelFunction& first, const PixelFunction& second, double weight) {
  return [=](int64_t slice_index, int y, int x) {
    return std::lerp(first(slice_index, y, x), second(slice_index, y, x), weight);
  };
}

PixelFunction replace_slice(const PixelFunction& image, int64_t index,
                            const PixelFunction& replacement) {
  return [=](int64_t slice_index, int y, int x) {
    return (slice_index == index ? replacement : image)(slice_index, y, x);
  };
}

PixelFunction add_hot_pixel(const PixelFunction& image, int64_t index, double value) {
  return [=](int64_t slice_index, int y, int x) {
    return slice_index == index && y == 5 && x == 9 ? value : image(slice_index, y, x);
  };
}

double get_zero_pixel(int64_t /*slice_index*/, int /*y*/, int /*x*/) { return 0; }

class PairCheckProperty : public ::testing::TestWithParam<uint64_t> {
 protected:
  Random random{GetParam()};
  int64_t slice_count = random.sample_int(3, 8);
  double noise_stddev = random.sample_uniform(0.005, 0.08);
  PixelFunction clean = generate_disks(GetParam());
  PixelFunction noisy = add_noise(clean, noise_stddev, GetParam());
};

TEST_P(PairCheckProperty, AcceptsValidPairs) {
  const PixelFunction blurred_image = blend_images(
      clean, blend_images(shift_image(clean, {1, 0}), shift_image(clean, {-1, 0}), 0.5), 0.5);
  const PixelFunction sparse_image = [](int64_t slice_index, int y, int x) {
    return y == 7 + slice_index && x == 30 - 2 * slice_index ? 1.0 : 0.0;
  };
  const std::map<std::string, std::pair<PixelFunction, PixelFunction>> cases{
      {"Gaussian noise", {noisy, clean}},
      {"strong clipped noise", {clip_image(add_noise(clean, 5 * noise_stddev)), clean}},
      {"Noise2Noise", {noisy, add_noise(clean, noise_stddev, 1000)}},
      {"Noise2Noise without signal",
       {add_noise(get_zero_pixel, noise_stddev), add_noise(get_zero_pixel, noise_stddev, 1)}},
      {"sub-pixel shift",
       {noisy, blend_images(clean, shift_image(clean, {0, 1}), random.sample_uniform(0, 0.75))}},
      {"blurred input with a small offset",
       {add_noise(scale_image(blurred_image, 1, 0.01), noise_stddev),
        add_noise(clean, noise_stddev / 2, 1000)}},
      {"one identical pair", {replace_slice(noisy, 1, clean), clean}},
      {"blank pair",
       {replace_slice(noisy, 1, get_zero_pixel), replace_slice(clean, 1, get_zero_pixel)}},
      {"blank target of pure noise",
       {replace_slice(noisy, 1, add_noise(get_zero_pixel, noise_stddev)),
        replace_slice(clean, 1, get_zero_pixel)}},
      {"sparse", {clip_image(add_noise(sparse_image, noise_stddev / 10)), sparse_image}}};
  for (const auto& [name, pair] : cases) {
    EXPECT_EQ(get_check_error(slice_count, pair.first, pair.second), "") << name;
  }
}

TEST_P(PairCheckProperty, RejectsShiftedTargets) {
  for (const Offset shift : {Offset{0, 1}, {random.sample_int(-8, 8), random.sample_int(-8, -2)}}) {
    EXPECT_THAT(get_check_error(slice_count, noisy, shift_image(clean, shift)),
                HasSubstr(fmt::format("(shift x={}, y={})", shift.x, shift.y)));
  }
}

TEST_P(PairCheckProperty, RejectsDifferentIntensityScales) {
  const PixelFunction scaled_target = scale_image(clean, 0.5, 0);
  const PixelFunction offset_target = scale_image(clean, 1, 1);
  for (const PixelFunction& target :
       {scaled_target, offset_target, scale_image(clean, 3, 0), scale_image(clean, -1, 1),
        replace_slice(clean, 2, offset_target)}) {
    EXPECT_THAT(get_check_error(slice_count, noisy, target),
                HasSubstr("different intensity scales"));
  }
}

TEST_P(PairCheckProperty, RejectsUntrainablePairsOnlyForTraining) {
  const std::vector<std::tuple<PixelFunction, PixelFunction, std::string>> cases{
      {clean, noisy, "targets are noisier"},
      {add_noise(clean, noise_stddev / 3, 1000), noisy, "targets are noisier"},
      {noisy, noisy, "identical"},
      {noisy, replace_slice(clean, 2, get_zero_pixel), "slice 2 is constant (0), but its input"},
      {replace_slice(noisy, 2, get_zero_pixel), clean, "slice 2 is constant (0), but its target"},
      {add_hot_pixel(noisy, 2, 10), clean, "slice 2 has an outlier (hot pixel) at x=9, y=5"},
      {add_hot_pixel(noisy, 1, 65535), add_hot_pixel(clean, 1, 65535), "slice 1 has an outlier"}};
  DataOptions disabled_options;
  disabled_options.check_pairs = false;
  DataOptions v1_options;
  v1_options.selection_version = SelectionVersion::kV1;
  for (const auto& [input, target, message] : cases) {
    EXPECT_THAT(get_check_error(slice_count, input, target), HasSubstr(message));
    EXPECT_EQ(get_check_error(slice_count, input, target, {}, PairUsage::kEvaluation), "");
    EXPECT_EQ(get_check_error(slice_count, input, target, disabled_options), "");
    EXPECT_EQ(get_check_error(slice_count, input, target, v1_options), "");
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, PairCheckProperty, ::testing::Range<uint64_t>(1, 9));

TEST(PairCheck, AcceptsCorrectOrderAtAnyNoiseAndSimilarity) {
  for (const double phase_step : {0.0, 0.001, 1.0}) {
    for (const double noise_stddev : {0.01, 0.1, 1.5, 30.0}) {
      for (const int slice_count : {1, 5}) {
        const PixelFunction clean = generate_scan(phase_step);
        EXPECT_EQ(get_check_error(slice_count, add_noise(clean, noise_stddev), clean), "");
      }
    }
  }
  EXPECT_EQ(get_check_error(3, add_noise(get_zero_pixel, 1), get_zero_pixel), "");
}

TEST(PairCheck, RejectsWrongOrderOrOrientationInLargeDataset) {
  constexpr int kSliceCount = 10007;
  const PixelFunction clean = generate_scan(0.2);
  const auto check_targets = [&](const PixelFunction& target) {
    return get_check_error(kSliceCount, add_noise(clean, 0.3), target);
  };
  EXPECT_THAT(check_targets([&](int64_t index, int y, int x) { return clean(index + 1, y, x); }),
              HasSubstr("same order"));
  EXPECT_THAT(check_targets([&](int64_t index, int y, int x) {
                return clean(index * index % kSliceCount, y, x);
              }),
              HasSubstr("same order"));
  EXPECT_THAT(check_targets([&](int64_t index, int y, int x) { return clean(index, x, y); }),
              HasSubstr("transposed"));
  EXPECT_THAT(check_targets([&](int64_t index, int y, int x) {
                return clean(index, kSyntheticImageSize - 1 - y, x);
              }),
              HasSubstr("flipped"));
}

TEST(PairCheck, LoadRejectsOutlierInSliceThatWasNotScanned) {
  const PixelFunction clean = generate_disks(0);
  Dataset dataset = create_synthetic_dataset(4, add_noise(clean, 0.05), clean);
  check_pairs(dataset, {}, PairUsage::kTraining);
  dataset.inputs = std::make_shared<SyntheticReader>(4, add_hot_pixel(clean, 3, 100));
  std::vector<float> input(16 * 16);
  std::vector<float> target(input.size());
  const auto load_patch = [&] { dataset.load_sample({3, {2, 4}, {}}, {16, 16}, input, target); };
  EXPECT_THAT(load_patch,
              ThrowsMessage<InputError>(AllOf(HasSubstr("slice 3"), HasSubstr("x=9, y=5"))));
}

}  // namespace
}  // namespace denoise::data
