#include "data/sources/lodopab_noise.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "ct/geometry.h"
#include "ct/noise.h"
#include "platform/mapped_buffer.h"

namespace denoise::data {
namespace {

/// Returns whether `directory` has observation shards, or an unextracted archive that may have
/// them.
bool may_have_observations(const LodopabDirectory& directory) {
  return !directory.archive_hint.empty() ||
         std::ranges::any_of(directory.splits, [](const auto& entry) {
           return !entry.second.observation_paths.empty();
         });
}

/// Prefers the validation split, on which the model is scored. An estimate within its error of
/// LoDoPaB-CT's dose is replaced by that dose.
double estimate_stored_photon_count(const LodopabDirectory& directory) {
  constexpr double kRelativeTolerance = 0.04;
  for (const char* split_name : {"validation", "train", "test"}) {
    const auto entry = directory.splits.find(split_name);
    if (entry == directory.splits.end() || entry->second.observation_paths.empty()) continue;
    const std::filesystem::path& path = entry->second.observation_paths.begin()->second;
    const auto observations = open_observations(path);
    if (observations->get_slice_count() == 0) continue;
    platform::MappedBuffer buffer;
    const std::span<float> sinogram = buffer.reserve_floats(ct::kSinogramExtent.get_pixel_count());
    io::read_finite_region(*observations, 0, {{}, ct::kSinogramExtent}, sinogram);
    const std::optional<double> photon_count = ct::estimate_photon_count(sinogram);
    if (!photon_count) {
      throw InputError(
          "{}: cannot estimate the dose, because the rays through air are not Poisson photon "
          "counts; set `data.photons`, or set `data.noise` to stored",
          path.string());
    }
    if (std::abs(*photon_count / ct::kLodopabPhotonCount - 1) > kRelativeTolerance) {
      return *photon_count;
    }
    break;
  }
  return ct::kLodopabPhotonCount;
}

}  // namespace

std::optional<double> resolve_photon_count(const LodopabDirectory& directory,
                                           const DataOptions& options) {
  if (options.noise_mode != NoiseMode::kFresh && may_have_observations(directory)) {
    return std::nullopt;
  }
  return options.photon_count ? *options.photon_count : estimate_stored_photon_count(directory);
}

ObservationPolicy select_evaluation_policy(const SplitFiles& files, bool is_noise_simulated) {
  return is_noise_simulated && !files.has_observations() ? ObservationPolicy::kIgnored
                                                         : ObservationPolicy::kRequired;
}

}  // namespace denoise::data
