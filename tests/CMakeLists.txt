include(GoogleTest)

function(streamlap_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "PREFIX" "SOURCES;LIBRARIES;PROPERTIES")
  add_executable(${name} ${_SOURCES})
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE ${_LIBRARIES} GTest::gmock GTest::gtest_main)
  streamlap_use_precompiled(${name})
  streamlap_compile_together(${name})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_PREFIX "${_PREFIX}"
    PROPERTIES ${_PROPERTIES})
endfunction()

streamlap_tests(streamlap-tests
  SOURCES
    support/host_side_test.cpp runner/core_gauge_test.cpp runner/harness_test.cpp
    results/results_test.cpp kernels/reference_test.cpp
    kernels/copy_plan_test.cpp ../kernels/pixel_loss/copy_plan.cpp
    kernels/tiling_test.cpp ../kernels/pixel_loss/tiling.cpp ../kernels/pixel_loss/tiling_cost.cpp
    measure/against_best_test.cpp verify/verified_digests_test.cpp
    machine/distortions_test.cpp timing/intervals_test.cpp plan/checker_test.cpp
    plan/host_arrays_test.cpp plan/input_test.cpp model/model_test.cpp plan/partition_test.cpp plan/schedules_test.cpp
    support/contest_test.cpp support/cores_test.cpp
  LIBRARIES streamlap::runner nlohmann_json::nlohmann_json)

# The programs that tests/cli drives.
add_executable(fake-bench programs/fake_bench.cpp)
target_link_libraries(fake-bench PRIVATE streamlap::runner)
streamlap_use_precompiled(fake-bench)
add_executable(cpu-bench programs/cpu_bench.cpp)
target_link_libraries(cpu-bench PRIVATE benchmark::benchmark)

if(STREAMLAP_CUDA)
  add_subdirectory(fake_gpu)
  if(STREAMLAP_PYTHON)
    add_subdirectory(module)
  endif()
  # These run on the fake GPU, and on a real one if there is one.
  add_library(streamlap_shared_tests OBJECT
    execute/executor_test.cpp gpu/every_role.cpp gpu/gpu_test.cpp gpu/values.cpp
    pipeline/copy_test.cpp pipeline/defaults_test.cpp pipeline/parts_test.cpp pipeline/pipeline_test.cpp
    pipeline/views_test.cpp tune/tune_test.cpp)
  target_link_libraries(streamlap_shared_tests PRIVATE streamlap::core GTest::gmock)
  target_include_directories(streamlap_shared_tests PRIVATE "${PROJECT_SOURCE_DIR}")
  streamlap_use_precompiled(streamlap_shared_tests)
  streamlap_compile_together(streamlap_shared_tests)

  streamlap_tests(streamlap-fake-tests PREFIX Fake.
    SOURCES
      $<TARGET_OBJECTS:streamlap_shared_tests> execute/failures_test.cpp
      fake_gpu/fake_gpu_test.cpp fake_gpu/on_fake.cpp tune/differences_test.cpp
      pipeline/properties_test.cpp staging/copy_routes_test.cpp staging/fills_test.cpp staging/ring_test.cpp
      staging/conversions_test.cpp tune/candidates_test.cpp tune/output_check_test.cpp tune/tuner_test.cpp
      bench/contended_test.cpp bench/families_test.cpp
      bounds/link_tracker_test.cpp suite/suite_test.cpp
      released/saved_choices_test.cpp
    LIBRARIES streamlap_families streamlap_harness_on_fake)

  # One at a time: CUDA tells only the whole card's free memory, by which a test finds leaks.
  streamlap_tests(streamlap-gpu-tests PROPERTIES RESOURCE_LOCK gpu
    SOURCES
      $<TARGET_OBJECTS:streamlap_shared_tests> gpu/busy_test.cpp gpu/gate_test.cpp gpu/kernels_test.cpp
      gpu/on_device.cu gpu/pixel_loss_test.cpp
    LIBRARIES streamlap_workloads)

  # Compiles as it stands; tests/cli compiles it again with its misuses.
  add_library(misused_pipeline OBJECT programs/misused_pipeline.cpp)
  target_link_libraries(misused_pipeline PRIVATE streamlap::core)

  add_executable(released-reference released/reference.cpp)
  target_link_libraries(released-reference PRIVATE streamlap::harness)

  # Each public header alone, for `./run compilers`.
  add_library(streamlap_public_headers OBJECT EXCLUDE_FROM_ALL)
  target_link_libraries(streamlap_public_headers PRIVATE streamlap::core)
  file(GLOB headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/include/streamlap/*.hpp")
  foreach(header IN LISTS headers)
    cmake_path(GET header STEM name)
    file(CONFIGURE OUTPUT alone/${name}.cpp CONTENT "#include \"${header}\"\n")
    target_sources(streamlap_public_headers PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/alone/${name}.cpp")
  endforeach()

  add_executable(faulty-bench programs/faulty_bench.cu)
  target_link_libraries(faulty-bench PRIVATE streamlap::harness)

  add_executable(planted-causes programs/planted_causes.cu)
  target_link_libraries(planted-causes PRIVATE CUDA::cudart_static)
  streamlap_useless_without_gpu(faulty-bench planted-causes)
endif()
