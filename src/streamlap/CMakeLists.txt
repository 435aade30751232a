function(streamlap_library name)
  add_library(streamlap_${name} STATIC ${ARGN})
  add_library(streamlap::${name} ALIAS streamlap_${name})
  set_target_properties(streamlap_${name} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(streamlap_${name} INTERFACE cxx_std_20)
  target_include_directories(streamlap_${name} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(streamlap_${name} PRIVATE
    fmt::fmt $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
endfunction()

# Plain C++, so that it is built and tested without CUDA.
streamlap_library(plan
  plan/advice.cpp plan/builder.cpp plan/candidates.cpp plan/checker.cpp plan/fit.cpp plan/layout.cpp
  plan/model.cpp plan/outline.cpp plan/partition.cpp plan/plan.cpp plan/profile.cpp
  plan/schedules.cpp plan/shape.cpp plan/simulation.cpp plan/spec.cpp plan/units.cpp
  execute/host_arrays.cpp execute/parallel.cpp execute/staging_copy.cpp execute/worker_pool.cpp)
target_link_libraries(streamlap_plan PUBLIC Threads::Threads)

if(STREAMLAP_CUDA)
  streamlap_library(core
    cuda/graph.cpp cuda/spin.cu cuda/stream.cpp
    execute/device_memory.cpp execute/executor.cpp execute/resident.cpp execute/resources.cpp
    execute/step_issuer.cpp
    tune/calibrate.cpp tune/probes.cu tune/sample_pipelines.cpp tune/tune.cpp)
  target_link_libraries(streamlap_core
    PUBLIC streamlap_plan CUDA::cudart_static ${CMAKE_DL_LIBS})
  # Not cuda_std_20, which a user's CMake 3.25 would refuse.
  target_compile_options(streamlap_core INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
endif()

if(NOT STREAMLAP_HARNESS)
  return()
endif()

# The half of the harness that needs no GPU.
streamlap_library(runner
  measure/distortions.cpp measure/intervals.cpp measure/timeline.cpp
  harness/benchmark_run.cpp harness/case.cpp harness/command.cpp harness/console.cpp
  harness/csv.cpp harness/grid.cpp harness/host_memory.cpp harness/machine.cpp harness/options.cpp
  harness/output_file.cpp harness/races.cpp harness/reporter.cpp harness/selection.cpp
  harness/session.cpp harness/verify.cpp)
target_link_libraries(streamlap_runner
  PUBLIC streamlap_plan PRIVATE benchmark::benchmark $<BUILD_INTERFACE:CLI11::CLI11>)
if(benchmark_VERSION AND benchmark_VERSION VERSION_LESS 1.8)
  target_compile_definitions(streamlap_runner PRIVATE STREAMLAP_BENCHMARK_1_7)
endif()

if(STREAMLAP_CUDA)
  streamlap_library(harness
    measure/cold_timer.cu measure/gate.cu measure/link_floor.cpp measure/nvml.cpp
    measure/occupancy.cpp
    harness/kernel_measurement.cpp harness/pipeline_case.cpp harness/pipeline_measurement.cpp
    harness/problem.cpp harness/suite.cpp harness/workbench.cpp)
  target_link_libraries(streamlap_harness PUBLIC streamlap_core streamlap_runner)
  if(STREAMLAP_CUPTI AND TARGET CUDA::cupti)
    target_sources(streamlap_harness PRIVATE measure/tracer_cupti.cpp)
    target_link_libraries(streamlap_harness PRIVATE CUDA::cupti)
  else()
    target_sources(streamlap_harness PRIVATE measure/tracer_absent.cpp)
  endif()
endif()
