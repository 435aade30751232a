#pragma once

// Streamlap in production. Link streamlap::core; docs/library.md is the guide.
#include "streamlap/cuda.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/executor.hpp"
#include "streamlap/tune.hpp"
