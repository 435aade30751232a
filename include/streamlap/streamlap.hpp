#pragma once

// Streamlap in production. Link streamlap::core; docs/library.md is the guide.
#include "streamlap/copy.hpp"
#include "streamlap/cuda.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/executor.hpp"
#include "streamlap/pipeline.hpp"
#include "streamlap/tune.hpp"
