#pragma once

namespace denoise::inference {

struct InferenceOptions {
  bool use_flips = false;  // average the outputs over the 8 flips and 90-degree rotations
};

}  // namespace denoise::inference
