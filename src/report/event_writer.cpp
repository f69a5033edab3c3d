#include "report/event_writer.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <fstream>
#include <optional>
#include <span>

#include "core/error.h"
#include "event.pb.h"

namespace denoise::report {
namespace {

namespace fs = std::filesystem;
using checkpoint::EpochRecord;
using tensorboard::Event;

constexpr const char* kEventFileExtension = ".denoise-train";
constexpr uint64_t kMaxRecordBytes = 16 * kMiB;

// A TFRecord is a little-endian length and a serialized Event, each followed by a masked CRC-32C.
static_assert(std::endian::native == std::endian::little);

template <typename T>
std::string to_bytes(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string append_checksum(std::string bytes) {
  const uint32_t crc = ~crc32_iscsi(reinterpret_cast<unsigned char*>(bytes.data()),
                                    static_cast<int>(bytes.size()), UINT32_MAX);
  constexpr uint32_t kMaskDelta = 0xa282ead8;
  return bytes + to_bytes(std::rotr(crc, 15) + kMaskDelta);
}

std::string encode_record(const Event& event) {
  return append_checksum(to_bytes<uint64_t>(event.ByteSizeLong())) +
         append_checksum(event.SerializeAsString());
}

/// Returns nullopt at end of file and for a truncated or corrupt record.
std::optional<Event> read_event(std::istream& stream) {
  const auto read_field = [&stream](size_t size_bytes) -> std::optional<std::string> {
    std::string bytes(size_bytes + sizeof(uint32_t), '\0');
    stream.read(bytes.data(), std::ssize(bytes));
    if (!stream || append_checksum(bytes.substr(0, size_bytes)) != bytes) return std::nullopt;
    return bytes.substr(0, size_bytes);
  };
  uint64_t payload_bytes = 0;
  const auto length_field = read_field(sizeof payload_bytes);
  if (!length_field) return std::nullopt;
  length_field->copy(reinterpret_cast<char*>(&payload_bytes), sizeof payload_bytes);
  const auto payload = payload_bytes <= kMaxRecordBytes ? read_field(payload_bytes) : std::nullopt;
  Event event;
  if (!payload || !event.ParseFromString(*payload)) return std::nullopt;
  return event;
}

double get_unix_time_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

Event create_event(int epoch) {
  Event event;
  event.set_wall_time(get_unix_time_seconds());
  event.set_step(epoch);
  return event;
}

Event create_scalar_event(const EpochRecord& record) {
  Event event = create_event(record.epoch);
  const auto add_scalar = [&event](const char* tag, double scalar) {
    tensorboard::Value& value = *event.mutable_summary()->add_value();
    value.set_tag(tag);
    value.set_scalar(static_cast<float>(scalar));
  };
  add_scalar("train/loss", record.train_loss);
  add_scalar("train/learning_rate", record.hyperparameters.learning_rate);
  add_scalar("validation/psnr", record.val_psnr);
  add_scalar("validation/ssim", record.val_ssim);
  add_scalar("validation/input_psnr", record.input_psnr);
  add_scalar("time/epoch_seconds", record.duration_seconds);
  add_scalar("time/data_wait_seconds", record.data_wait_seconds);
  add_scalar("memory/peak_gib", static_cast<double>(record.peak_bytes) / kGiB);
  add_scalar("memory/planned_peak_gib", static_cast<double>(record.planned_peak_bytes) / kGiB);
  return event;
}

void append_event(const fs::path& path, const Event& event) {
  // With std::ios::in, a missing file is an error instead of being created.
  std::ofstream stream(path, std::ios::binary | std::ios::in | std::ios::ate);
  stream << encode_record(event);
  stream.close();
  if (!stream) throw Error("cannot write {}", path.string());
}

/// Copies the events of `source_path`, with their wall times and images, up to the first one that
/// differs from `history`. Returns the records that were not copied.
std::span<const EpochRecord> copy_matching_events(const fs::path& source_path,
                                                  std::span<const EpochRecord> history,
                                                  std::ostream& output) {
  std::ifstream source(source_path, std::ios::binary);
  while (const auto event = read_event(source)) {
    if (event->summary().value().empty()) continue;
    if (!event->summary().value(0).has_image()) {
      if (history.empty()) break;
      Event expected_event = create_scalar_event(history.front());
      expected_event.set_wall_time(event->wall_time());
      if (encode_record(expected_event) != encode_record(*event)) break;
      history = history.subspan(1);
    }
    output << encode_record(*event);
  }
  return history;
}

}  // namespace

EventWriter::EventWriter(const fs::path& run_directory, const std::vector<EpochRecord>& history)
    : path_(run_directory / "tensorboard" /
            fmt::format("events.out.tfevents.{:.6f}{}", get_unix_time_seconds(),
                        kEventFileExtension)) {
  const fs::path directory = path_.parent_path();
  fs::create_directories(directory);
  std::vector<fs::path> previous_paths;
  for (const fs::path& entry : fs::directory_iterator(directory)) {
    if (entry.extension() == kEventFileExtension && !fs::is_empty(entry)) {
      previous_paths.push_back(entry);
    }
  }

  // AtomicPath is unsuitable: its temporary name contains "tfevents", so TensorBoard would read it.
  const fs::path temporary_path = directory / ".next";
  std::ofstream stream(temporary_path, std::ios::binary);
  Event version_event = create_event(0);
  version_event.set_file_version("brain.Event:2");
  stream << encode_record(version_event);
  // This event makes a running TensorBoard purge the steps of the previous file.
  Event start_event = create_event(0);
  start_event.mutable_session_log()->set_status(tensorboard::SessionLog::START);
  stream << encode_record(start_event);

  std::span<const EpochRecord> remaining_records = history;
  if (!previous_paths.empty()) {
    remaining_records = copy_matching_events(std::ranges::max(previous_paths), history, stream);
  }
  for (const EpochRecord& record : remaining_records) {
    stream << encode_record(create_scalar_event(record));
  }
  stream.close();
  if (!stream) {
    fs::remove(temporary_path);  // frees space for checkpoints on a full disk
    throw Error("cannot write {}", temporary_path.string());
  }
  fs::rename(temporary_path, path_);
  // Deleting a file would prevent a running TensorBoard from advancing to the next one.
  for (const fs::path& previous_path : previous_paths) fs::resize_file(previous_path, 0);
}

void EventWriter::add_scalars(const EpochRecord& record) const {
  append_event(path_, create_scalar_event(record));
}

void EventWriter::add_image(int epoch, const PngImage& image) const {
  Event event = create_event(epoch);
  tensorboard::Value& value = *event.mutable_summary()->add_value();
  value.set_tag("validation/slice");
  tensorboard::Image& image_message = *value.mutable_image();
  image_message.set_height(image.extent.height);
  image_message.set_width(image.extent.width);
  image_message.set_channel_count(image.channel_count);
  image_message.set_png(image.data);
  append_event(path_, event);
}

}  // namespace denoise::report
