#include "streamlap/detail/results/output_file.hpp"

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include <fmt/format.h>
#include <unistd.h>

#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

namespace fs = std::filesystem;

std::string cannot_write(const fs::path& path, int cause) {
  return fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(cause));
}

bool is_stream(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_other(path, unreadable);
}

}  // namespace

void OutputFile::require_writable(const fs::path& path) {
  std::error_code unreadable;
  if (fs::is_directory(path, unreadable)) throw UsageError(cannot_write(path, EISDIR));
  if (fs::exists(path, unreadable) && access(path.c_str(), W_OK) != 0)
    throw UsageError(cannot_write(path, errno));
  if (is_stream(path)) return;
  std::string probe = path.string() + ".tXXXXXX";
  const int descriptor = mkstemp(probe.data());
  if (descriptor < 0) throw UsageError(cannot_write(path, errno));
  close(descriptor);
  fs::remove(probe);
}

OutputFile::OutputFile(const fs::path& path)
    : destination_(is_stream(path) || !fs::is_symlink(path) ? path : fs::weakly_canonical(path)),
      unfinished_(is_stream(path) ? path : fs::path(path.string() + ".partial")),
      stream_(unfinished_, std::ios::binary) {
  if (!stream_) throw UsageError(cannot_write(unfinished_, errno));
}

void OutputFile::write(std::string_view text) {
  if (stream_ << text << std::flush) {
    written_ += text.size();
    return;
  }
  const int cause = errno;
  stream_.close();
  std::error_code not_a_file;
  fs::resize_file(unfinished_, written_, not_a_file);
  throw std::runtime_error(cannot_write(unfinished_, cause));
}

void OutputFile::commit() {
  stream_.close();
  if (!stream_) throw std::runtime_error(cannot_write(unfinished_, errno));
  if (unfinished_ != destination_) fs::rename(unfinished_, destination_);
}

void write_whole_file(const fs::path& path, std::string_view text) {
  OutputFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace streamlap
