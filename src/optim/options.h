#pragma once

#include <cstdint>
#include <optional>

namespace denoise::optim {

struct AdamOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;  // also Muon's momentum
  double beta2 = 0.999;
  double epsilon = 1e-8;
};

struct MuonOptions {
  std::optional<double> learning_rate;  // empty: Adam updates every layer
  double weight_decay = 0;              // decoupled
};

struct SgdOptions {
  double learning_rate = 1e-2;
  double momentum = 0.9;
};

enum class LrSchedule : uint8_t { kCosine, kConstant };

/// The `optimizer` section of a config. Learning rates are peak values, before the schedule.
struct OptimizerOptions {
  double switch_fraction = 0.8;  // fraction of the run after which SGD replaces Adam
  AdamOptions adam;
  MuonOptions muon;
  SgdOptions sgd;
  LrSchedule schedule = LrSchedule::kCosine;
  double warmup_fraction = 0.05;                  // fraction of the run
  double final_lr_factor = 0.02;                  // final learning rate divided by the peak
  double weight_decay = 0;                        // L2 penalty, as in torch.optim
  std::optional<double> max_gradient_norm = 1.0;  // empty: no clipping
};

}  // namespace denoise::optim
