#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>

namespace streamlap {

// Grows as FILE.partial and becomes FILE on `commit`, so that only a finished run replaces an
// earlier one. It holds a lock meanwhile, which keeps a second writer out. A device or a pipe is
// written directly.
class OutputFile {
 public:
  // Throws `UsageError` if the path cannot be written, or is being written. It changes nothing on
  // disk.
  static void require_writable(const std::filesystem::path& path);

  // Throws `UsageError` likewise.
  explicit OutputFile(const std::filesystem::path& path);

  // Flushes. If it fails it throws, and the file keeps what earlier calls wrote.
  void write(std::string_view text);
  // Nothing may be written after this.
  void commit();

  [[nodiscard]] const std::filesystem::path& unfinished_path() const { return unfinished_; }

 private:
  std::filesystem::path destination_;
  std::filesystem::path unfinished_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  std::size_t written_ = 0;
};

void write_whole_file(const std::filesystem::path& path, std::string_view text);

// Throws `std::system_error` if anything printed so far could not be written.
void flush_standard_output();

}  // namespace streamlap
