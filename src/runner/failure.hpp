#pragma once

#include <exception>
#include <string>

#include "streamlap/errors.hpp"

namespace streamlap {

// Why a case was not measured.
struct Failure {
  std::string reason;
  bool is_skip = false;
};

// Of the exception that is being handled.
inline Failure current_failure() try { throw; } catch (const Unsupported& reason) {
  return {reason.what(), true};
} catch (const std::exception& error) {
  return {*error.what() != '\0' ? error.what() : "an exception without a message"};
} catch (...) {
  return {"an exception of unknown type"};
}

}  // namespace streamlap
