#pragma once

#include <filesystem>
#include <vector>

namespace streamlap {

// The folders of this process's cgroups and of all above them, of versions 1 and 2. A limit in any
// of them applies. Some do not exist, since a container sees its own group at the top.
std::vector<std::filesystem::path> own_cgroups(const std::filesystem::path& root);

}  // namespace streamlap
