#include "report/snapshot.h"

#include <gdcmBase64.h>
#include <spdlog/fmt/fmt.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <new>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "platform/files.h"

namespace denoise::report {
namespace {

constexpr const char* kSnapshotFile = "report-data.json";

/// Calls `visit(key, field)` for each field of `object`. The keys are a stored format.
template <typename T>
void visit_json_fields(T& object, const auto& visit) {
  using Object = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Object, Extent>) {
    visit("height", object.height);
    visit("width", object.width);
  } else if constexpr (std::is_same_v<Object, planner::MemoryItem>) {
    visit("name", object.name);
    visit("bytes", object.size_bytes);
    visit("note", object.note);
  } else if constexpr (std::is_same_v<Object, EncodedSlice>) {
    visit("label", object.label);
    visit("extent", object.extent);
    visit("zero", object.offset);
    visit("step", object.scale);
    visit("input_score", object.input_psnr);
    visit("output_score", object.output_psnr);
    visit("input", object.input);
    visit("output", object.output);
    visit("truth", object.target);
  } else {
    visit("epoch", object.epoch);
    visit("stamp", object.epoch_fingerprint);
    visit("device", object.device_name);
    visit("images_per_epoch", object.images_per_epoch);
    visit("budget", object.budget_bytes);
    visit("plan", object.memory_items);
    visit("in_hu", object.is_hounsfield);
    visit("slices", object.slices);
  }
}

template <typename T>
concept JsonScalar = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

template <typename T>
nlohmann::json serialize_value(const T& value) {
  if constexpr (JsonScalar<T>) {
    return value;
  } else if constexpr (std::ranges::range<T>) {
    nlohmann::json array = nlohmann::json::array();
    for (const auto& element : value) array.push_back(serialize_value(element));
    return array;
  } else {
    nlohmann::json object;
    visit_json_fields(value, [&object](const char* key, const auto& field) {
      object[key] = serialize_value(field);
    });
    return object;
  }
}

template <typename T>
void deserialize_value(const nlohmann::json& json, T& value) {
  if constexpr (JsonScalar<T>) {
    json.get_to(value);
  } else if constexpr (std::ranges::range<T>) {
    for (const nlohmann::json& element : json.get_ref<const nlohmann::json::array_t&>()) {
      deserialize_value(element, value.emplace_back());
    }
  } else {
    visit_json_fields(
        value, [&json](const char* key, auto& field) { deserialize_value(json.at(key), field); });
  }
}

std::string compress_bytes(std::vector<Bytef> bytes) {
  z_stream stream{};
  // Z_RLE skips the search for repeated strings, which noise does not contain.
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS, 8, Z_RLE) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string compressed_bytes(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = bytes.data();
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(compressed_bytes.data());
  stream.avail_out = compressed_bytes.size();
  deflate(&stream, Z_FINISH);
  compressed_bytes.resize(stream.total_out);
  deflateEnd(&stream);
  return compressed_bytes;
}

std::string encode_base64(const std::string& bytes) {
  std::string text(gdcm::Base64::GetEncodeLength(bytes.data(), bytes.size()), '\0');
  gdcm::Base64::Encode(text.data(), text.size() + 1, bytes.data(), bytes.size());
  text.resize(4 * ceil_div(std::ssize(bytes), 3));
  return text;
}

}  // namespace

std::string compute_epoch_fingerprint(const checkpoint::EpochRecord& record) {
  return fmt::format("{} {} {}", record.step_count, record.train_loss, record.val_psnr);
}

std::string encode_pixels(std::span<const float> pixels, double offset, double scale) {
  std::vector<Bytef> bytes(2 * pixels.size());
  long previous_value = 0;
  for (size_t i = 0; i < pixels.size(); ++i) {
    const long value =
        std::lrint(std::clamp<double>((pixels[i] - offset) / scale, INT16_MIN, INT16_MAX));
    const auto delta = static_cast<uint16_t>(value - previous_value + 128);
    bytes[i] = static_cast<Bytef>(delta);
    bytes[pixels.size() + i] = static_cast<Bytef>(delta >> 8U);
    previous_value = value;
  }
  return encode_base64(compress_bytes(std::move(bytes)));
}

void write_snapshot(const std::filesystem::path& run_directory, const Snapshot& snapshot) {
  platform::write_file_atomically(run_directory / kSnapshotFile, serialize_value(snapshot).dump());
}

std::optional<Snapshot> read_snapshot(const std::filesystem::path& run_directory,
                                      const std::vector<checkpoint::EpochRecord>& history) {
  const std::filesystem::path path = run_directory / kSnapshotFile;
  if (!std::filesystem::is_regular_file(path)) return std::nullopt;
  Snapshot snapshot;
  try {
    deserialize_value(nlohmann::json::parse(std::ifstream(path)), snapshot);
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
  const auto record = std::ranges::find(history, snapshot.epoch, &checkpoint::EpochRecord::epoch);
  if (record == history.end() || compute_epoch_fingerprint(*record) != snapshot.epoch_fingerprint) {
    return std::nullopt;
  }
  return snapshot;
}

}  // namespace denoise::report
