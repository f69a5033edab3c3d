#include "inference/input_resolver.h"

#include <spdlog/spdlog.h>

#include <set>
#include <utility>

#include "core/error.h"
#include "ct/geometry.h"
#include "data/transforms/reconstruction_reader.h"
#include "inference/domain_check.h"

namespace denoise::inference {
namespace {

using RangeKind = data::ValueRange::Kind;

constexpr int64_t kSampleSliceCount = 8;

/// Throws InputError unless `options.allow_domain_shift` is set. Returns `mismatch.kind`.
std::string report_mismatch(const LoadedModel& model, const InputOptions& options,
                            const std::string& input_name, const DomainMismatch& mismatch) {
  const std::string message = fmt::format("{} is outside the training domain of {}: {}", input_name,
                                          model.weights.path.string(), mismatch.message);
  if (!options.allow_domain_shift) {
    throw InputError("{}. {}. To override this check, add --allow-domain-shift", message,
                     mismatch.remedy);
  }
  spdlog::warn("{}; continuing because of --allow-domain-shift", message);
  return mismatch.kind;
}

/// The value ranges that are known to apply to `storage_type`, in order of preference. Two
/// candidates differ by the range of an integer type, so at most one passes the domain check.
std::vector<data::ValueRange> list_range_candidates(const LoadedModel& model,
                                                    const InputOptions& options,
                                                    io::StorageType storage_type) {
  if (!model.domain || options.is_value_range_explicit) return {options.value_range};
  const data::ValueRange training_range = model.domain->value_map.get_range();
  if (model.domain->units == ModelDomain::kHounsfield) return {training_range};
  if (storage_type == io::StorageType::kHounsfield) return {{.kind = RangeKind::kHounsfield}};
  if (options.value_range.kind != RangeKind::kAuto) return {options.value_range};
  if (storage_type == io::StorageType::kOtherInteger) return {training_range};
  return {options.value_range, training_range};
}

struct RangeSelection {
  data::ValueRange value_range;
  std::string domain_shift{};
};

RangeSelection select_value_range(const LoadedModel& model, const InputOptions& options,
                                  std::span<const io::Stack> stack_group) {
  const io::Stack& first_stack = stack_group.front();
  const std::vector<data::ValueRange> candidate_ranges =
      list_range_candidates(model, options, first_stack.storage_type);
  if (!model.domain) return {candidate_ranges.front()};
  const InputProfile profile{data::sample_images(*join_stacks(stack_group), kSampleSliceCount),
                             first_stack.storage_type};
  std::optional<DomainMismatch> first_mismatch;
  for (const data::ValueRange& candidate_range : candidate_ranges) {
    auto mismatch =
        find_domain_mismatch(*model.domain, profile, data::ValueMap(candidate_range, first_stack),
                             options.is_value_range_explicit);
    if (!mismatch) return {candidate_range};
    if (!first_mismatch) first_mismatch = std::move(mismatch);
  }
  std::string input_name = first_stack.path.string();
  if (stack_group.size() > 1) {
    input_name +=
        fmt::format(" (sampled with {} more files of its directory)", stack_group.size() - 1);
  }
  return {candidate_ranges.front(), report_mismatch(model, options, input_name, *first_mismatch)};
}

/// The statistics of one slice are unreliable, so the single images of a directory are checked as
/// one group.
bool is_same_group(const io::Stack& first_stack, const io::Stack& second_stack) {
  const auto is_single_image = [](const io::Stack& stack) {
    return stack.reader->get_slice_count() == 1 &&
           stack.storage_type != io::StorageType::kHounsfield && !has_sinograms(stack);
  };
  const auto get_data_type = [](const io::Stack& stack) {
    return std::pair{stack.storage_type, stack.sample_range ? stack.sample_range->max : 0};
  };
  return is_single_image(first_stack) && is_single_image(second_stack) &&
         get_data_type(first_stack) == get_data_type(second_stack) &&
         first_stack.path.parent_path() == second_stack.path.parent_path();
}

void check_unclipped_fraction(const io::Stack& stack, const InferenceMap& inference_map) {
  if (!inference_map.is_ct()) return;
  const data::ImageSample sample = data::sample_images(*stack.reader, kSampleSliceCount);
  if (sample.is_constant() || inference_map.compute_unclipped_fraction(sample) > 0.01) return;
  const data::ValueMap& value_map = inference_map.get_value_map();
  throw InputError(
      "{} contains values from {:.5g} to {:.5g}, and data.values={} clips over 99% of them to "
      "{:.5g}..{:.5g}, so the output would be a copy of the input; set `data.values` to the stored "
      "values that map to the normalized values 0 and 1",
      stack.path.string(), sample.values.front(), sample.values.back(),
      data::to_string(value_map.get_range()), value_map.denormalize(0), value_map.denormalize(1));
}

/// Returns the result of report_mismatch if `stack_group` has transposed sinograms, else an empty
/// string.
std::string check_transposed_sinograms(const LoadedModel& model, const InputOptions& options,
                                       std::span<const io::Stack> stack_group) {
  constexpr Extent kTransposedExtent{ct::kBinCount, ct::kAngleCount};
  for (const io::Stack& stack : stack_group) {
    if (stack.storage_type != io::StorageType::kFloat ||
        stack.reader->get_extent() != kTransposedExtent) {
      continue;
    }
    return report_mismatch(
        model, options, stack.path.string(),
        {"source",
         fmt::format("its slices are {0} x {1}, the shape of a transposed sinogram; expected "
                     "{1} x {0} (angles x bins)",
                     ct::kBinCount, ct::kAngleCount),
         "Swap the last two axes, for example with `numpy.swapaxes(array, -1, -2)`"});
  }
  return {};
}

ModelInput resolve_sinograms(const LoadedModel& model, const InputOptions& options,
                             io::Stack stack) {
  ModelInput input = resolve_reconstructions(
      model, options, stack.path,
      std::make_shared<data::ReconstructionReader>(stack.reader, options.get_fbp()));
  stack.reader = input.stack.reader;
  input.stack = std::move(stack);
  return input;
}

void append_image_inputs(const LoadedModel& model, const InputOptions& options,
                         std::span<const io::Stack> stack_group, std::vector<ModelInput>& inputs) {
  const std::string shape_mismatch_kind = check_transposed_sinograms(model, options, stack_group);
  const auto [value_range, domain_shift] = select_value_range(model, options, stack_group);
  for (const io::Stack& stack : stack_group) {
    const InferenceMap inference_map({value_range, stack}, stack.storage_type, model.domain);
    // check_values decodes the image, so it is skipped where an integer type bounds the values.
    const bool is_bounded = stack.storage_type == io::StorageType::kUint8 ||
                            stack.storage_type == io::StorageType::kUint16;
    if (!is_bounded || &stack == &stack_group.front()) {
      inference_map.get_value_map().check_values(*stack.reader);
    }
    check_unclipped_fraction(stack, inference_map);
    inputs.push_back({stack, value_range, inference_map,
                      inference_map.get_value_map().get_description(),
                      shape_mismatch_kind.empty() ? domain_shift : shape_mismatch_kind});
  }
}

}  // namespace

bool has_sinograms(const io::Stack& stack) {
  return stack.storage_type == io::StorageType::kFloat &&
         stack.reader->get_extent() == ct::kSinogramExtent;
}

std::vector<ModelInput> resolve_inputs(const LoadedModel& model, const InputOptions& options,
                                       std::span<const io::Stack> stacks) {
  std::vector<ModelInput> inputs;
  inputs.reserve(stacks.size());
  while (!stacks.empty()) {
    size_t stack_count = 1;
    while (stack_count < stacks.size() && is_same_group(stacks.front(), stacks[stack_count])) {
      ++stack_count;
    }
    if (has_sinograms(stacks.front())) {
      inputs.push_back(resolve_sinograms(model, options, stacks.front()));
    } else {
      append_image_inputs(model, options, stacks.first(stack_count), inputs);
    }
    stacks = stacks.subspan(stack_count);
  }
  std::set<std::string> logged_descriptions;
  for (const ModelInput& input : inputs) {
    if (logged_descriptions.insert(input.description).second) {
      spdlog::info("Inputs: {}", input.description);
    }
  }
  return inputs;
}

ModelInput resolve_reconstructions(const LoadedModel& model, const InputOptions& options,
                                   const std::filesystem::path& sinogram_path,
                                   std::shared_ptr<const io::SliceReader> images) {
  const std::optional<ModelDomain>& domain = model.domain;
  data::ValueRange value_range{RangeKind::kExplicit, 0, 1};
  // The description is part of the provenance, so its wording is fixed.
  std::string description = "FBP with the " + options.get_fbp()->get_description();
  if (domain && domain->units == ModelDomain::kHounsfield && !domain->value_map.is_hounsfield()) {
    value_range.low = ct::normalize_hu(domain->value_map.denormalize(0));
    value_range.high = ct::normalize_hu(domain->value_map.denormalize(1));
    description += fmt::format(", scaled as {} HU", data::to_string(domain->value_map.get_range()));
  }
  const data::ValueMap value_map(value_range);
  ModelInput input{{.path = sinogram_path, .reader = std::move(images)},
                   value_range,
                   {value_map, io::StorageType::kFloat, std::nullopt},
                   std::move(description)};
  if (domain) {
    const InputProfile profile{data::sample_images(*input.stack.reader, kSampleSliceCount),
                               io::StorageType::kFloat, /*is_sinogram=*/true};
    if (const auto mismatch =
            find_domain_mismatch(*domain, profile, value_map, /*is_value_range_explicit=*/false)) {
      input.domain_shift = report_mismatch(model, options, sinogram_path.string(), *mismatch);
    }
  }
  return input;
}

}  // namespace denoise::inference
