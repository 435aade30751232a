#pragma once

#include <cuda_runtime_api.h>

#include "kernels/fdtd/fields.hpp"

namespace streamlap::kernels {

// Two launches a step.
void fdtd_stepwise(const FdtdSteps& run, cudaStream_t stream);

// Many steps a launch, with the fields in registers. `spare_fields` is as large as the fields.
void fdtd_multistep(const FdtdSteps& run, double* spare_fields, cudaStream_t stream);

}  // namespace streamlap::kernels
