#pragma once

#include <string>

namespace streamlap {

// `warn` calls it from now on, in place of writing to standard error.
void send_warnings_to(void (*sink)(const std::string&));

}  // namespace streamlap
