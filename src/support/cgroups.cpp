#include "streamlap/detail/support/cgroups.hpp"

#include <fstream>
#include <string>

namespace streamlap {

std::vector<std::filesystem::path> own_cgroups(const std::filesystem::path& root) {
  std::vector<std::filesystem::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    for (std::filesystem::path group = path;; group = group.parent_path()) {
      folders.push_back(root / "sys/fs/cgroup" / controllers / group.relative_path());
      if (!group.has_relative_path()) break;
    }
  }
  return folders;
}

}  // namespace streamlap
