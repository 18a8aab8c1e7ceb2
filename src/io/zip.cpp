// The zip archive that an .npz is, through miniz. Its checksum and its inflation are several times
// slower than NumPy's, so libdeflate does those.
module;
#define MINIZ_NO_ZLIB_COMPATIBLE_NAMES
#include <libdeflate.h>
#include <miniz.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <vector>
module suffice.io;

import :internal;

namespace suffice::io {
namespace {

// Deflate cannot shrink anything more than 1032 times, so a larger claim is a damaged one.
constexpr mz_uint64 most_inflation = 1032;
// These hold for all that is taken from one archive, whose members may share their bytes.
constexpr mz_uint64 most_inflated_bytes = mz_uint64{16} << 30;
constexpr mz_uint64 harmless_bytes = 256 << 20;
constexpr mz_uint64 most_inflation_beyond_harmless = 500;

struct Sink {
  const std::function<void(std::string_view)>& write;
  std::exception_ptr error;  // an exception must not cross miniz
};

std::size_t write_block(void* opaque, mz_uint64 /*offset*/, const void* bytes, std::size_t size) {
  auto& sink = *static_cast<Sink*>(opaque);
  try {
    sink.write({static_cast<const char*>(bytes), size});
    return size;
  } catch (...) {
    sink.error = std::current_exception();
    return 0;
  }
}

std::size_t read_block(void* opaque, mz_uint64 offset, void* out, std::size_t size) {
  const auto& member = *static_cast<const Member*>(opaque);
  const std::string_view rest = offset < member.header.size()
                                    ? std::string_view(member.header).substr(offset)
                                    : member.data.substr(offset - member.header.size());
  return rest.copy(static_cast<char*>(out), size);
}

// Whether it gave exactly `size` bytes.
bool inflate(std::string_view deflated, void* out, std::size_t size) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  return libdeflate_deflate_decompress(inflater.get(), deflated.data(), deflated.size(), out, size,
                                       nullptr) == LIBDEFLATE_SUCCESS;
}

}  // namespace

struct ZipReader::State {
  std::string source;
  mz_zip_archive zip{};
  std::map<std::string, mz_uint> places;
  Names members;
  mz_uint64 taken = 0;  // bytes

  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { mz_zip_reader_end(&zip); }

  void check(bool succeeded) {
    require(succeeded, "{}: the archive is cut short or damaged ({})", source,
            mz_zip_get_error_string(mz_zip_peek_last_error(&zip)));
  }
  mz_zip_archive_file_stat stat(mz_uint index) {
    mz_zip_archive_file_stat status{};
    check(mz_zip_reader_file_stat(&zip, index, &status));
    return status;
  }
};

ZipReader::ZipReader(std::string_view bytes, std::string_view source)
    : state_(std::make_unique<State>()) {
  state_->source = source;
  state_->check(mz_zip_reader_init_mem(&state_->zip, bytes.data(), bytes.size(), 0));
  // Of members that share a name NumPy takes the last, and miniz would take the first.
  for (mz_uint i = 0; i < mz_zip_reader_get_num_files(&state_->zip); ++i) {
    const std::string name = state_->stat(i).m_filename;
    if (state_->places.insert_or_assign(name, i).second) state_->members.push_back(name);
  }
}

ZipReader::~ZipReader() = default;

const Names& ZipReader::members() const { return state_->members; }

Bytes ZipReader::extract(const std::string& member) {
  mz_zip_archive& zip = state_->zip;
  const std::string& source = state_->source;
  const auto place = state_->places.find(member);
  require(place != state_->places.end(), "{}: the member '{}' is missing", source, excerpt(member));
  const mz_uint index = place->second;
  const auto status = state_->stat(index);
  require(status.m_is_supported,
          "{}: '{}' is encrypted, or compressed otherwise than by numpy.savez_compressed", source,
          excerpt(member));
  const mz_uint64 size = status.m_uncomp_size;
  require(status.m_comp_size <= zip.m_archive_size && !status.m_is_directory &&
              size <= status.m_comp_size * (status.m_method == 0 ? 1 : most_inflation),
          "{}: the archive is damaged: '{}' claims {} bytes", source, excerpt(member), size);
  const mz_uint64 limit =
      std::clamp(most_inflation_beyond_harmless * zip.m_archive_size, harmless_bytes,
                 std::max(most_inflated_bytes, zip.m_archive_size));
  state_->taken += size;
  require(state_->taken <= limit,
          "{}: with '{}' it inflates to {} bytes, above the limit of {} for a file of its size; "
          "save it uncompressed",
          source, excerpt(member), state_->taken, limit);
  const auto words = std::make_shared<Array>(Array::unfilled({static_cast<Index>(size / 8 + 1)}));
  const auto copy_raw = [&](void* out, std::size_t room) {
    state_->check(
        mz_zip_reader_extract_to_mem(&zip, index, out, room, MZ_ZIP_FLAG_COMPRESSED_DATA));
  };
  bool whole = true;
  if (status.m_method == 0) {
    copy_raw(words->data(), size);
  } else {
    std::string deflated(status.m_comp_size, 0);
    copy_raw(deflated.data(), deflated.size());
    whole = inflate(deflated, words->data(), size);
  }
  const std::string_view bytes(reinterpret_cast<const char*>(words->data()), size);
  require(whole && crc32(0, bytes) == status.m_crc32,
          "{}: the archive is cut short or damaged ('{}' does not match its checksum)", source,
          excerpt(member));
  return {bytes, words};
}

std::uint32_t crc32(std::uint32_t before, std::string_view bytes) {
  if (bytes.empty()) return before;
  return libdeflate_crc32(before, bytes.data(), bytes.size());
}

void write_zip(const std::vector<Member>& members,
               const std::function<void(std::string_view)>& sink) {
  Sink target{sink};
  mz_zip_archive zip{};
  zip.m_pWrite = write_block;
  zip.m_pIO_opaque = &target;
  bool written = mz_zip_writer_init(&zip, 0);
  // With no time in it, the same record always gives the same bytes.
  for (const Member& member : members) {
    written = written && mz_zip_writer_add_read_buf_callback(
                             &zip, member.name.c_str(), read_block, const_cast<Member*>(&member),
                             member.header.size() + member.data.size(), nullptr, nullptr, 0,
                             MZ_NO_COMPRESSION, nullptr, 0, nullptr, 0);
  }
  written = written && mz_zip_writer_finalize_archive(&zip);
  const mz_zip_error error = mz_zip_peek_last_error(&zip);
  mz_zip_writer_end(&zip);
  if (target.error) std::rethrow_exception(target.error);
  if (!written) {
    throw Error(text("cannot make an .npz: {}", mz_zip_get_error_string(error)),
                Error::Cause::environment);
  }
}

}  // namespace suffice::io
