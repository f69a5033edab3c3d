#include "io/deflate.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

namespace denoise::io {
namespace {

constexpr Bytes kSnapshotIntervalBytes = 2 * kMiB;  // of inflated data
constexpr Bytes kSnapshotBytes = 48 * kKiB;         // zlib's window and tables
constexpr Bytes kInflateBlockBytes = 32 * kKiB;
constexpr int kZlibOrGzipWindowBits = MAX_WBITS + 32;

void check_zlib_allocation(int status) {
  if (status == Z_MEM_ERROR) {
    throw MemoryError("cannot allocate {} for a zlib decoder", format_bytes(kSnapshotBytes));
  }
}

}  // namespace

/// zlib's decoder at a position in a stream. It buffers no input, so a copy is self-contained.
class Inflater {
 public:
  Inflater(ByteRange compressed_range, bool is_raw) : compressed_range_(compressed_range) {
    check_zlib_allocation(inflateInit2(&state_, is_raw ? -MAX_WBITS : kZlibOrGzipWindowBits));
  }
  Inflater(const Inflater& other)
      : compressed_range_(other.compressed_range_), is_at_end_(other.is_at_end_) {
    // NOLINTNEXTLINE(*-const-cast): zlib does not modify the source
    check_zlib_allocation(inflateCopy(&state_, const_cast<z_stream*>(&other.state_)));
  }
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&state_); }

  /// The number of bytes inflated.
  [[nodiscard]] Bytes get_offset() const { return static_cast<Bytes>(state_.total_out); }

  /// Returns the prefix of `output` that was written, which is all of it unless the stream ends.
  std::span<std::byte> inflate_bytes(const File& file, std::span<std::byte> output) {
    std::array<std::byte, kInflateBlockBytes> input;  // NOLINT(*-member-init): written before use
    const Bytes start_offset = get_offset();
    while (!is_at_end_ && get_offset() - start_offset < std::ssize(output)) {
      const auto consumed_bytes = static_cast<Bytes>(state_.total_in);
      const auto block = std::span(input).first(
          std::min(kInflateBlockBytes, compressed_range_.size - consumed_bytes));
      file.read_bytes(compressed_range_.offset + consumed_bytes, block);
      const std::span<std::byte> remaining_output = output.subspan(get_offset() - start_offset);
      state_.next_in = reinterpret_cast<Bytef*>(block.data());
      state_.avail_in = block.size();
      state_.next_out = reinterpret_cast<Bytef*>(remaining_output.data());
      state_.avail_out = std::min<size_t>(remaining_output.size(), kGiB);
      const int status = inflate(&state_, Z_NO_FLUSH);
      check_zlib_allocation(status);
      is_at_end_ = status == Z_STREAM_END;
      check_format(status == Z_OK || is_at_end_, "zlib failed at compressed byte {} of {} ({})",
                   state_.total_in, compressed_range_.size,
                   state_.msg != nullptr ? state_.msg : "unexpected end of stream");
      if (is_at_end_) start_next_member(file);
    }
    return output.first(get_offset() - start_offset);
  }

 private:
  /// Continues with the next gzip member, if there is one. bgzip writes one for every 64 KiB.
  void start_next_member(const File& file) {
    const auto [consumed_bytes, inflated_bytes] = std::pair(state_.total_in, state_.total_out);
    std::string signature(kGzipSignature.size(), '\0');
    if (std::cmp_greater(consumed_bytes + signature.size(), compressed_range_.size)) return;
    file.read_bytes(compressed_range_.offset + static_cast<Bytes>(consumed_bytes),
                    std::as_writable_bytes(std::span(signature)));
    if (signature != kGzipSignature) return;
    inflateReset(&state_);
    state_.total_in = consumed_bytes;
    state_.total_out = inflated_bytes;
    is_at_end_ = false;
  }

  ByteRange compressed_range_;
  bool is_at_end_ = false;
  z_stream state_{};
};

uint32_t update_crc32(uint32_t crc, std::span<const std::byte> bytes) {
  // zlib returns the initial value for a null pointer, which an empty span may have.
  if (bytes.empty()) return crc;
  return crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string inflate_gzip_prefix(std::string_view compressed_bytes, Bytes max_bytes) {
  std::string bytes(max_bytes, '\0');
  z_stream state{};
  check_zlib_allocation(inflateInit2(&state, kZlibOrGzipWindowBits));
  // NOLINTNEXTLINE(*-const-cast): zlib does not modify the input
  state.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(compressed_bytes.data()));
  state.avail_in = compressed_bytes.size();
  state.next_out = reinterpret_cast<Bytef*>(bytes.data());
  state.avail_out = bytes.size();
  inflate(&state, Z_NO_FLUSH);
  bytes.resize(state.total_out);
  inflateEnd(&state);
  return bytes;
}

void write_gzip_file(const std::filesystem::path& source_path,
                     const std::filesystem::path& gzip_path) {
  const CheckedFile source(source_path);
  // Higher levels are several times slower, and gain little on noisy images.
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(gzip_path.c_str(), "wbe1"), gzclose);
  if (!file) throw FileError("open", gzip_path, std::errc{errno});
  source.read_blocks({0, source.size()}, [&](std::span<const std::byte> block) {
    if (gzwrite(file.get(), block.data(), block.size()) == 0) {
      throw FileError("write", gzip_path, std::errc{errno});
    }
  });
  if (gzclose(file.release()) != Z_OK) throw FileError("write", gzip_path, std::errc{errno});
}

DeflateStream::DeflateStream(std::filesystem::path path, ByteRange compressed_range,
                             std::optional<uint32_t> zip_crc)
    : path_(std::move(path)), compressed_range_(compressed_range), zip_crc_(zip_crc) {}

DeflateStream::~DeflateStream() = default;

std::string DeflateStream::read_leading_bytes(Bytes max_bytes) const {
  std::string leading_bytes(max_bytes, '\0');
  Inflater inflater(compressed_range_, zip_crc_.has_value());
  inflater.inflate_bytes(File(path_, File::Mode::kRead),
                         std::as_writable_bytes(std::span(leading_bytes)));
  leading_bytes.resize(inflater.get_offset());
  return leading_bytes;
}

Bytes DeflateStream::compute_index_bytes(Bytes inflated_bytes) {
  return inflated_bytes / kSnapshotIntervalBytes * kSnapshotBytes;
}

void DeflateStream::build_index(const File& file) const {
  const std::scoped_lock lock(mutex_);
  if (is_indexed_) return;
  snapshots_.clear();
  Inflater inflater(compressed_range_, zip_crc_.has_value());
  std::vector<std::byte> block(kInflateBlockBytes);
  uint32_t crc = 0;
  for (bool is_full_block = true; is_full_block;) {
    const std::span<std::byte> inflated_block = inflater.inflate_bytes(file, block);
    if (zip_crc_) crc = update_crc32(crc, inflated_block);
    is_full_block = inflated_block.size() == block.size();
    if (is_full_block && inflater.get_offset() % kSnapshotIntervalBytes == 0) {
      snapshots_.push_back(std::make_unique<Inflater>(inflater));
    }
  }
  if (zip_crc_) check_format(crc == *zip_crc_, "CRC-32 is {:08x}, expected {:08x}", crc, *zip_crc_);
  is_indexed_ = true;
}

DeflateStream::Reader::Reader(const DeflateStream& stream)
    : stream_(&stream), file_(stream.path_, File::Mode::kRead) {
  stream.build_index(file_);
}

DeflateStream::Reader::~Reader() = default;

void DeflateStream::Reader::read_bytes(Bytes offset, std::span<std::byte> bytes) {
  // The number of snapshots at or before `offset`.
  const int64_t snapshot_count =
      std::min(offset / kSnapshotIntervalBytes, std::ssize(stream_->snapshots_));
  if (!inflater_ || inflater_->get_offset() > offset ||
      inflater_->get_offset() < snapshot_count * kSnapshotIntervalBytes) {
    inflater_.reset();
    inflater_ =
        snapshot_count > 0
            ? std::make_unique<Inflater>(*stream_->snapshots_[snapshot_count - 1])
            : std::make_unique<Inflater>(stream_->compressed_range_, stream_->zip_crc_.has_value());
  }
  const auto inflate_exactly = [&](std::span<std::byte> output) {
    const bool is_complete = inflater_->inflate_bytes(file_, output).size() == output.size();
    check_format(is_complete, "the inflated data has {} bytes, expected at least {}",
                 inflater_->get_offset(), offset + std::ssize(bytes));
  };
  std::array<std::byte, kInflateBlockBytes> discarded_bytes;  // NOLINT(*-member-init): never read
  while (inflater_->get_offset() < offset) {
    inflate_exactly(std::span(discarded_bytes)
                        .first(std::min(kInflateBlockBytes, offset - inflater_->get_offset())));
  }
  inflate_exactly(bytes);
}

}  // namespace denoise::io
