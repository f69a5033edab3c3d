#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "commands/eval_patients.h"
#include "commands/model_context.h"
#include "ct/geometry.h"
#include "data/transforms/value_map.h"
#include "inference/model_input.h"

namespace denoise::commands {

/// The slices that `eval` scores, and the metadata of its report. The readers are thread-safe.
struct EvalSet {
  inference::InputSequence inputs;
  std::shared_ptr<const io::SliceReader> targets;  // in stored values; null if there are none
  std::vector<data::ValueMap> target_maps;         // one for each element of `inputs`
  std::vector<int32_t> subset;                     // indices to score; empty selects all slices
  std::filesystem::path data_path;
  std::string split_name;
  std::string fbp_description{};             // empty for paired images
  std::string value_description{};           // of the value map; empty for LoDoPaB-CT
  bool is_hounsfield = true;                 // errors are in HU; otherwise in stored values
  double error_scale = 1 / ct::kValuePerHu;  // from normalized values to the unit of errors
  std::optional<double> photon_count{};      // set if the noise is simulated
  std::vector<int64_t> slice_indices{};      // `subset`, or all slices
  std::vector<EvalPatient> patients{};       // empty if they are unknown
  std::optional<inference::InputSequence>
      baseline_inputs{};  // with the baseline's FBP and value maps

  [[nodiscard]] bool is_lodopab() const { return !fbp_description.empty(); }

  /// Maps HU to the normalized values of an element of `inputs`; empty unless it is known to be CT.
  [[nodiscard]] std::optional<data::HuScale> find_hu_scale(size_t input_index) const;
};

/// Opens a split of the LoDoPaB-CT directory `data_directory`, or of the model's configured data if
/// that is empty. An empty `split_name` selects the first available of test, validation and train.
/// `baseline_context` may be null. Throws InputError for unusable data and for inputs outside the
/// training domain of either model.
EvalSet open_eval_set(const ModelContext& context, const ModelContext* baseline_context,
                      const std::filesystem::path& data_directory, const std::string& split_name);

}  // namespace denoise::commands
