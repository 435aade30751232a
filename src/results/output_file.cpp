#include "streamlap/detail/results/output_file.hpp"

#include <cerrno>
#include <cstdlib>
#include <iostream>
#include <system_error>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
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

fs::path destination_of(const fs::path& path) {
  return is_stream(path) || !fs::is_symlink(path) ? path : fs::weakly_canonical(path);
}

fs::path partial_of(const fs::path& destination) {
  return is_stream(destination) ? destination : fs::path(destination.string() + ".partial");
}

UsageError in_use(const fs::path& path) {
  return UsageError{fmt::format("cannot write {}: another run is writing it", path.string())};
}

bool is_locked(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return false;
  flock lock{.l_type = F_WRLCK};
  const bool locked = fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  close(descriptor);
  return locked;
}

// False if another writer has the file, or has just finished and renamed it. A file system without
// locks has no other writer that we could know of.
bool claim(int descriptor, const fs::path& path) {
  flock lock{.l_type = F_WRLCK};
  if (fcntl(descriptor, F_OFD_SETLK, &lock) != 0 && (errno == EAGAIN || errno == EACCES))
    return false;
  struct stat ours{};
  struct stat named{};
  return fstat(descriptor, &ours) == 0 && stat(path.c_str(), &named) == 0 &&
         ours.st_ino == named.st_ino;
}

}  // namespace

void OutputFile::require_writable(const fs::path& path) {
  std::error_code unreadable;
  if (fs::is_directory(path, unreadable)) throw UsageError(cannot_write(path, EISDIR));
  if (fs::exists(path, unreadable) && access(path.c_str(), W_OK) != 0)
    throw UsageError(cannot_write(path, errno));
  if (is_stream(path)) return;
  if (is_locked(partial_of(destination_of(path)))) throw in_use(path);
  std::string probe = destination_of(path).string() + ".tXXXXXX";
  const int descriptor = mkstemp(probe.data());
  if (descriptor < 0) throw UsageError(cannot_write(path, errno));
  close(descriptor);
  fs::remove(probe);
}

OutputFile::OutputFile(const fs::path& path)
    : destination_(destination_of(path)), unfinished_(partial_of(destination_)) {
  // Appending, since it must not be emptied before it is ours.
  file_.reset(std::fopen(unfinished_.c_str(), "ae"));
  if (!file_) throw UsageError(cannot_write(unfinished_, errno));
  static_cast<void>(std::setvbuf(file_.get(), nullptr, _IONBF, 0));
  if (unfinished_ == destination_) return;
  if (!claim(fileno(file_.get()), unfinished_)) throw in_use(path);
  fs::resize_file(unfinished_, 0);
}

void OutputFile::write(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), file_.get()) == text.size()) {
    written_ += text.size();
    return;
  }
  const int cause = errno;
  std::error_code not_a_file;
  fs::resize_file(unfinished_, written_, not_a_file);
  throw std::runtime_error(cannot_write(unfinished_, cause));
}

void OutputFile::commit() {
  // A network file system reports a failed write on closing. Closing a duplicate keeps the lock.
  if (std::ferror(file_.get()) != 0 || close(dup(fileno(file_.get()))) != 0)
    throw std::runtime_error(cannot_write(unfinished_, errno));
  if (unfinished_ != destination_) fs::rename(unfinished_, destination_);
  file_.reset();
}

void write_whole_file(const fs::path& path, std::string_view text) {
  OutputFile file(path);
  file.write(text);
  file.commit();
}

void flush_standard_output() {
  if (!std::cout.flush() || std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write standard output");
}

}  // namespace streamlap
