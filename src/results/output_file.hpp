#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <string_view>

namespace streamlap {

// Grows as FILE.partial and becomes FILE on `commit`, so that only a finished run replaces an
// earlier one. A device or a pipe is written directly.
class OutputFile {
 public:
  // Throws `UsageError` if the path cannot be written. It changes nothing on disk.
  static void require_writable(const std::filesystem::path& path);

  explicit OutputFile(const std::filesystem::path& path);

  // Flushes. If it fails it throws, and the file keeps what earlier calls wrote.
  void write(std::string_view text);
  void commit();

  [[nodiscard]] const std::filesystem::path& unfinished_path() const { return unfinished_; }

 private:
  std::filesystem::path destination_;
  std::filesystem::path unfinished_;
  std::ofstream stream_;
  std::size_t written_ = 0;
};

void write_whole_file(const std::filesystem::path& path, std::string_view text);

}  // namespace streamlap
