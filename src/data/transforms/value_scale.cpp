// The constructors of the linear maps. Checkpoints use them, so they must not call the io library.

#include "core/error.h"
#include "ct/geometry.h"
#include "data/statistics/ct_histogram.h"
#include "data/transforms/value_map.h"

namespace denoise::data {

ValueMap::ValueMap(const ValueRange& range, const io::Stack& stack) {
  using Kind = ValueRange::Kind;
  using io::StorageType;
  if (range.kind == Kind::kExplicit) {
    low_ = range.low;
    high_ = range.high;
  } else if (range.kind == Kind::kHounsfield || stack.storage_type == StorageType::kHounsfield) {
    is_hounsfield_ = true;
    low_ = -ct::normalize_hu(0) / ct::kValuePerHu;
    high_ = low_ + 1 / ct::kValuePerHu;
  } else if (stack.sample_range) {
    low_ = stack.sample_range->min;
    high_ = stack.sample_range->max;
  } else if (stack.storage_type == StorageType::kOtherInteger) {
    throw InputError(
        "{} has an integer type without a default value range; set `data.values` to hu for "
        "Hounsfield units, or to the stored values that map to 0 and 1, such as 0..4095",
        stack.path.string());
  } else if (stack.storage_type != StorageType::kFloat) {
    high_ = stack.storage_type == StorageType::kUint8 ? UINT8_MAX : UINT16_MAX;
  }
}

ValueMap::ValueMap(const ValueRange& range) : ValueMap(range, io::Stack{}) {}

HuScale::HuScale() : HuScale(ct::normalize_hu(0), ct::kValuePerHu) {}

HuScale::HuScale(const ValueMap& map) : HuScale(map.normalize(0), 1 / map.get_width()) {}

}  // namespace denoise::data
