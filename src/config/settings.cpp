#include "config/settings.h"

#include "config/json_settings.h"

namespace denoise::config {

training::TrainerOptions create_trainer_options(const Settings& settings) {
  return {.model = settings.model,
          .train = settings.train,
          .data = settings.data,
          .engine = settings.engine,
          .optimizer = settings.optimizer,
          .seed = settings.seed,
          .settings_json = to_json(settings)};
}

}  // namespace denoise::config
