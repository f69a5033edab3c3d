#include "commands/demo.h"

#include <spdlog/spdlog.h>

#include <opencv2/imgproc.hpp>

#include "checkpoint/run_directory.h"
#include "commands/train.h"
#include "config/load.h"
#include "ct/geometry.h"
#include "data/sources/phantom_dataset.h"
#include "engine/device.h"
#include "inference/tensor_span.h"
#include "metrics/image_quality.h"
#include "platform/files.h"
#include "platform/progress_bar.h"
#include "report/image_grid.h"
#include "training/trainer.h"

namespace denoise::commands {
namespace {

namespace fs = std::filesystem;

constexpr data::PhantomDatasetOptions kDemoDataset{.training_slice_count = 24,
                                                   .validation_slice_count = 4};

struct ValidationSlice {
  std::vector<float> input;
  std::vector<float> output;
  std::vector<float> target;
};

std::vector<float> copy_slice_pixels(const at::Tensor& images, int64_t slice_index) {
  const at::Tensor slice = images[slice_index];
  const auto pixels = inference::get_pixels(slice);
  return {pixels.begin(), pixels.end()};
}

/// Copies every validation slice, so it is suitable only for a small validation split.
struct ValidationSliceCollector : training::Listener {
  void on_validation(const training::ValidationEvent& event) override {
    for (int64_t slice_index = 0; slice_index < event.slice_count; ++slice_index) {
      slices.push_back({copy_slice_pixels(*event.inputs, slice_index),
                        copy_slice_pixels(*event.outputs, slice_index),
                        copy_slice_pixels(*event.targets, slice_index)});
    }
  }

  std::vector<ValidationSlice> slices;
};

struct BlurScore {
  double sigma = 0;  // pixels
  double psnr = 0;   // dB, mean over the slices
};

/// Tunes sigma on the slices that it is scored on, which biases the comparison toward the blur.
BlurScore find_best_blur(const std::vector<ValidationSlice>& slices) {
  BlurScore best_score;
  for (int step_index = 2; step_index <= 60; ++step_index) {
    BlurScore score{0.05 * step_index};
    for (const ValidationSlice& slice : slices) {
      cv::Mat blurred_image;
      cv::GaussianBlur(cv::Mat(slice.input).reshape(1, ct::kImageSize), blurred_image, {},
                       score.sigma);
      score.psnr +=
          metrics::compute_psnr({blurred_image.ptr<float>(), blurred_image.total()}, slice.target)
              .value_or(0) /
          static_cast<double>(slices.size());
    }
    if (score.psnr > best_score.psnr) best_score = score;
  }
  return best_score;
}

/// Does nothing if `directory` exists.
void write_demo_dataset(const fs::path& directory) {
  if (fs::exists(directory)) return;
  constexpr int kSliceCount =
      kDemoDataset.training_slice_count + kDemoDataset.validation_slice_count;
  spdlog::info("Simulating low-dose scans of {} phantoms", kSliceCount);
  checkpoint::create_output_directory(directory.parent_path());
  platform::AtomicPath atomic_path(directory);
  platform::ProgressBar progress_bar("Phantoms", kSliceCount, "slices");
  data::write_phantom_dataset(
      atomic_path.get_temporary_path(), kDemoDataset,
      [&progress_bar](int completed_count) { progress_bar.update(completed_count); });
  atomic_path.commit();
}

void report_demo_results(training::Trainer& trainer, const fs::path& image_path) {
  ValidationSliceCollector collector;
  const evaluation::ValidationResult result = trainer.run_validation({&collector});
  const BlurScore blur_score = find_best_blur(collector.slices);
  const ValidationSlice& slice = collector.slices.front();
  const auto create_panel = [&slice](const char* label, const std::vector<float>& pixels) {
    const double psnr = metrics::compute_psnr(pixels, slice.target).value_or(0);
    return report::Panel{fmt::format("{}, {:.1f} dB", label, psnr), pixels};
  };
  report::write_image_grid(image_path,
                           {create_panel("Low-dose input", slice.input),
                            create_panel("Output", slice.output),
                            {"Ground truth", slice.target}},
                           ct::kImageExtent);
  fmt::print("Low-dose input      {:.2f} dB\n", result.input_psnr);
  fmt::print("Best Gaussian blur  {:.2f} dB, gain {:.2f} dB (sigma {:.2f} pixels)\n",
             blur_score.psnr, blur_score.psnr - result.input_psnr, blur_score.sigma);
  fmt::print("Trained network     {:.2f} dB, gain {:.2f} dB\n", result.psnr,
             result.psnr - result.input_psnr);
  fmt::print("Image               {}\n", image_path.string());
}

}  // namespace

void run_demo(const fs::path& output_directory, const std::vector<std::string>& overrides,
              StopController& stop_controller) {
  config::Settings settings = config::load_builtin_settings("demo.yaml");
  config::apply_override(settings, "output=" + output_directory.string());
  config::apply_overrides(settings, overrides);
  settings.data.lodopab_directory = settings.output_directory / "phantoms";
  settings.data.cache_directory = settings.output_directory / "cache";

  distributed::SingleProcessCommunicator communicator;
  const c10::Device device = engine::initialize_device(settings.engine, communicator);
  write_demo_dataset(settings.data.lodopab_directory);
  run_train_on_device(settings, device, /*resume_path=*/{}, communicator, stop_controller,
                      [&](training::Trainer& trainer) {
                        report_demo_results(trainer, settings.output_directory / "demo.png");
                      });
}

}  // namespace denoise::commands
