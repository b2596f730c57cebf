# Requests, their right answers, and comparisons. Needs neither the kernels nor gRPC.
add_library(poold_test_cases STATIC case.cc compare.cc conformance.cc elements.cc random_case.cc
                                    random_data.cc reference.cc reference_shape.cc)
target_compile_options(poold_test_cases PRIVATE -O2)
set_source_files_properties(
  conformance.cc PROPERTIES COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS
                            POOLD_CONFORMANCE_DIR="${PROJECT_SOURCE_DIR}/tests/data/conformance")
target_link_libraries(poold_test_cases PUBLIC poold::spec PRIVATE nlohmann_json::nlohmann_json)

# A real server as a child process. A test that should also build it adds poold as a dependency.
add_library(poold_test_process STATIC server_process.cc)
target_compile_options(poold_test_process PRIVATE -O0)
target_link_libraries(poold_test_process PRIVATE absl::strings GTest::gtest)
if(TARGET poold)
  target_compile_definitions(poold_test_process PRIVATE POOLD_BUILT_BINARY="$<TARGET_FILE:poold>")
else()
  target_compile_definitions(poold_test_process PRIVATE POOLD_BUILT_BINARY="")
endif()
