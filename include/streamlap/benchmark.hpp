#pragma once

// Streamlap's benchmark suite, for your own kernels. Link streamlap::harness.
#include "streamlap/streamlap.hpp"
#include "streamlap/suite.hpp"
