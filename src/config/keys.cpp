#include "config/keys.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "config/value_codecs.h"
#include "core/error.h"

namespace denoise::config {
namespace {

using enum ChangePolicy;
using IntegerCodec = NumberCodec<int>;
using DoubleCodec = NumberCodec<double>;

constexpr int kMillion = 1'000'000;
constexpr PathCodec kNullablePathCodec{.is_required = false};

/// `get_field` maps a const or non-const Settings to the field that the key sets.
template <typename FieldAccessor, typename Codec>
Key create_key(const char* name, FieldAccessor get_field, const Codec& codec,
               ChangePolicy change_policy, const char* description) {
  return {name,
          change_policy,
          description,
          codec.get_domain(),
          [=](Settings& settings, const std::string& text,
              const std::filesystem::path& base_directory) {
            return codec.parse_text(get_field(settings), text, base_directory);
          },
          [=](const Settings& settings) { return codec.to_value(get_field(settings)); }};
}

#define KEY(name, field, ...) \
  create_key(name, [](auto& settings) -> auto& { return settings.field; }, __VA_ARGS__)

std::vector<Key> create_data_keys() {
  return {
      KEY("data.path", data.lodopab_directory, kNullablePathCodec, kAny,
          "The directory with the LoDoPaB-CT files."),
      KEY("data.inputs", data.inputs_path, kNullablePathCodec, kAny,
          "Noisy images, instead of data.path: a file, FILE:NAME or a directory."),
      KEY("data.targets", data.targets_path, kNullablePathCodec, kAny,
          "The clean images for data.inputs."),
      KEY("data.validation_inputs", data.validation_inputs_path, kNullablePathCodec, kAny,
          "Noisy images for validation."),
      KEY("data.validation_targets", data.validation_targets_path, kNullablePathCodec, kAny,
          "The clean images for data.validation_inputs."),
      KEY("data.patients", data.patient_list_path, kNullablePathCodec, kAny,
          "A text or CSV file with the patient ID of each slice or file of data.inputs, for the "
          "validation split."),
      KEY("data.values", data.value_range, ValueRangeCodec{}, kNewRunOnly,
          "The stored values that are normalized to 0 and 1; auto derives them from the sample "
          "type."),
      KEY("data.check_pairs", data.check_pairs, BooleanCodec{}, kAny,
          "Reject misordered, displaced, rescaled, identical or swapped pairs, among other "
          "defects."),
      KEY("data.validation_fraction", data.validation_fraction, DoubleCodec{0.001, 0.999},
          kNewRunOnly,
          "The fraction of slices used for validation if there is no separate validation set."),
      KEY("data.cache", data.cache_directory, CacheDirectoryCodec{}, kAny,
          "The directory for cached reconstructions; auto is denoise-train in the user's cache "
          "directory."),
      KEY("data.stage", data.staging_directory, OptionalCodec<PathCodec>{}, kAny,
          "A directory on a fast local disk, to which inputs and targets are copied on first "
          "read."),
      KEY("data.patch", data.patch_size, IntegerCodec{0, kMaxImageSide}, kNewRunOnly,
          "The side length of the random training patches, in pixels; 0 trains on full slices."),
      KEY("data.patches_per_slice", data.patches_per_slice, IntegerCodec{1, kMillion}, kNewRunOnly,
          "The number of patches per slice in each epoch."),
      KEY("data.augment", data.augment, BooleanCodec{}, kNewRunOnly,
          "Randomly flip and rotate the training images."),
      KEY("data.adjacent_slice_count", data.adjacent_slice_count, IntegerCodec{0, 64}, kNewRunOnly,
          "The number of slices on each side of an input slice that become additional input "
          "channels."),
      KEY("data.noise", data.noise_mode, EnumCodec{{"stored", "fresh"}}, kBranchOnly,
          "Train on the stored observations, or simulate new noise from the ground truth in each "
          "epoch."),
      KEY("data.photons", data.photon_count, OptionalCodec<DoubleCodec>{{1, 1e9}, "auto"},
          kBranchOnly,
          "The dose of simulated noise, in photons per detector bin; auto is the dose of the "
          "stored observations, or 4096."),
      KEY("data.workers", data.worker_count, IntegerCodec{0, 256}, kAny,
          "The number of threads that prefetch batches."),

      KEY("fbp.ramp", fbp.ramp, EnumCodec{{"exact", "odl"}}, kNewRunOnly,
          "The ramp filter: exact has no DC offset; published weights assume odl."),
      KEY("fbp.window", fbp.window, EnumCodec{{"hann", "none"}}, kNewRunOnly,
          "The window of the ramp filter."),
      KEY("fbp.cutoff", fbp.cutoff, DoubleCodec{0.01, 1}, kNewRunOnly,
          "The cutoff of the window, as a fraction of the Nyquist frequency."),
  };
}

std::vector<Key> create_training_keys() {
  return {
      create_key("model.name", std::identity(), PresetCodec{}, kNewRunOnly, "A built-in network."),
      create_key("model.layers", std::identity(), LayersCodec{}, kNewRunOnly,
                 "A custom network, instead of model.name."),
      KEY("model.input_channel_count", model.input_channel_count,
          OptionalCodec<IntegerCodec>{{1, graph::kMaxChannelCount}, "auto"}, kNewRunOnly,
          "The network's input channels, such as 3 for RGB; auto is one for each input slice."),
      KEY("model.weights", model.weights_path, OptionalCodec<PathCodec>{}, kNewRunOnly,
          "A safetensors file with the initial weights."),
      KEY("model.standardize", model.is_standardized, BooleanCodec{}, kNewRunOnly,
          "Optimize as if the input, the output and the loss had unit scale."),
      KEY("model.freeze_batch_norm", model.freeze_batch_norm,
          OptionalCodec<BooleanCodec>{{}, "auto"}, kBranchOnly,
          "Freeze the BatchNorm running statistics; auto freezes trained statistics from "
          "model.weights, and otherwise uses the starting checkpoint's setting."),

      KEY("train.epochs", train.epoch_count, IntegerCodec{1, kMillion}, kIncreaseOnly,
          "The number of passes over the training data."),
      KEY("train.batch_size", train.batch_size, IntegerCodec{1, kMillion}, kNewRunOnly,
          "The number of images per step, independent of the memory budget."),
      KEY("train.loss", engine.loss, LossCodec{}, kBranchOnly,
          "The loss function, or a weighted sum such as {l1: 1, ssim: 0.1}."),
      KEY("train.max_minutes", train.max_minutes, OptionalCodec<DoubleCodec>{{0.001, kMillion}},
          kIncreaseOnly, "Compress the schedule into this training time, summed over restarts."),
      KEY("train.patience", train.early_stopping_epoch_count,
          OptionalCodec<IntegerCodec>{{1, kMillion}}, kAny,
          "Stop after this many consecutive epochs without a new best validation PSNR."),
      KEY("train.step", engine.execution_mode, EnumCodec{{"planned", "libtorch", "autograd"}}, kAny,
          "The memory plan with native kernels, the memory plan with LibTorch's operations, or "
          "plain autograd."),

      KEY("optimizer.switch_at", optimizer.switch_fraction, DoubleCodec{0, 1}, kBranchOnly,
          "The first floor(epochs * switch_at) epochs use Adam, and the remaining epochs SGD."),
      KEY("optimizer.adam.lr", optimizer.adam.learning_rate, DoubleCodec{0, kMillion}, kBranchOnly,
          "Adam's peak learning rate."),
      KEY("optimizer.adam.beta1", optimizer.adam.beta1, DoubleCodec{0, 0.999999}, kBranchOnly,
          "The decay rate of Adam's first moment."),
      KEY("optimizer.adam.beta2", optimizer.adam.beta2, DoubleCodec{0, 0.999999}, kBranchOnly,
          "The decay rate of Adam's second moment."),
      KEY("optimizer.adam.eps", optimizer.adam.epsilon, DoubleCodec{1e-30, 1}, kBranchOnly,
          "The term added to Adam's denominator."),
      KEY("optimizer.muon.lr", optimizer.muon.learning_rate,
          OptionalCodec<DoubleCodec>{{0, kMillion}}, kBranchOnly,
          "Muon's peak learning rate; if set, Muon updates the hidden convolutions in Adam's "
          "epochs."),
      KEY("optimizer.muon.weight_decay", optimizer.muon.weight_decay, DoubleCodec{0, 1},
          kBranchOnly, "The decoupled weight decay of the layers that Muon updates."),
      KEY("optimizer.sgd.lr", optimizer.sgd.learning_rate, DoubleCodec{0, kMillion}, kBranchOnly,
          "SGD's peak learning rate."),
      KEY("optimizer.sgd.momentum", optimizer.sgd.momentum, DoubleCodec{0, 0.999999}, kBranchOnly,
          "SGD's momentum."),
      KEY("optimizer.schedule", optimizer.schedule, EnumCodec{{"cosine", "constant"}}, kBranchOnly,
          "The learning rate schedule: cosine has a warmup and decays over the full run; constant "
          "has neither."),
      KEY("optimizer.warmup", optimizer.warmup_fraction, DoubleCodec{0, 1}, kBranchOnly,
          "The length of the cosine schedule's warmup, as a fraction of the run."),
      KEY("optimizer.final_rate", optimizer.final_lr_factor, DoubleCodec{0.0001, 1}, kBranchOnly,
          "The cosine schedule's final learning rate, as a fraction of the peak."),
      KEY("optimizer.weight_decay", optimizer.weight_decay, DoubleCodec{0, 1}, kBranchOnly,
          "The L2 penalty, as in torch.optim."),
      KEY("optimizer.clip", optimizer.max_gradient_norm,
          OptionalCodec<DoubleCodec>{{1e-6, kMillion}}, kBranchOnly,
          "Clip the gradient's L2 norm to this value."),
  };
}

std::vector<Key> create_runtime_keys() {
  return {
      KEY("inference.flips", inference.use_flips, BooleanCodec{}, kAny,
          "In eval and apply, average over the 8 flips and 90-degree rotations of each image."),

      KEY("checkpoint.minutes", checkpoint.interval_minutes, DoubleCodec{0, kMillion}, kAny,
          "The interval between checkpoints within an epoch."),
      KEY("checkpoint.keep", checkpoint.keep_count,
          OptionalCodec<IntegerCodec>{{1, kMillion}, "all"}, kAny,
          "The number of newest checkpoints to retain, in addition to the best."),

      KEY("memory.budget", engine.memory_budget, OptionalCodec<ByteSizeCodec>{{}, "auto"}, kAny,
          "The memory limit of the process: host memory on a CPU, device memory on a GPU."),

      KEY("bench.side", bench.height, IntegerCodec{1, kMaxImageSide}, kAny,
          "The image height for bench, in pixels."),
      KEY("bench.width", bench.width, OptionalCodec<IntegerCodec>{{1, kMaxImageSide}}, kAny,
          "The image width for bench; null is bench.side."),

      KEY("device", engine.device, DeviceCodec{}, kAny,
          "The device that runs the network; auto selects a GPU if one is present."),
      KEY("precision", engine.precision, EnumCodec{{"auto", "fp32", "bf16", "fp16"}}, kBranchOnly,
          "The data type of the network's intermediate tensors."),
      KEY("deterministic", engine.is_deterministic, BooleanCodec{}, kAny,
          "Make GPU results bitwise reproducible; CPU results always are."),
      KEY("threads", engine.thread_count, IntegerCodec{0, 4096}, kAny,
          "The number of CPU threads; 0 uses OMP_NUM_THREADS, or else all usable cores."),
      KEY("seed", seed, NumberCodec<uint64_t>{0, UINT32_MAX}, kNewRunOnly,
          "The seed of the initial weights, and of the order, crops and flips of the data."),
      KEY("output", output_directory, PathCodec{}, kAny, "The run directory."),
  };
}

#undef KEY

std::vector<Key> create_keys() {
  std::vector<Key> keys = create_data_keys();
  std::ranges::move(create_training_keys(), std::back_inserter(keys));
  std::ranges::move(create_runtime_keys(), std::back_inserter(keys));
  return keys;
}

}  // namespace

std::string format_value(const Value& value) {
  return std::visit(
      []<typename T>(const T& typed_value) -> std::string {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return "null";
        } else {
          return fmt::format("{}", typed_value);
        }
      },
      value);
}

const std::vector<Key>& get_keys() {
  static const std::vector<Key> keys = create_keys();
  return keys;
}

std::vector<std::string> list_section_members(const std::string& prefix) {
  std::vector<std::string> names;
  for (const Key& key : get_keys()) {
    if (!key.name.starts_with(prefix)) continue;
    std::string name = key.name.substr(0, key.name.find('.', prefix.size()));
    if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  }
  return names;
}

const Key* find_key(const std::string& name) {
  const auto key = std::ranges::find(get_keys(), name, &Key::name);
  return key == get_keys().end() ? nullptr : &*key;
}

std::vector<Change> list_changes(const Settings& old_settings, const Settings& new_settings) {
  std::vector<Change> changes;
  for (const Key& key : get_keys()) {
    Change change{&key, key.get_value(old_settings), key.get_value(new_settings)};
    if (change.old_value != change.new_value) changes.push_back(std::move(change));
  }
  return changes;
}

}  // namespace denoise::config
