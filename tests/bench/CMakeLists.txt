find_package(CLI11 CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)

add_library(poold_bench_harness STATIC fixture.cc worker.cc)
target_link_libraries(poold_bench_harness PUBLIC poold_workloads nlohmann_json::nlohmann_json)

add_executable(poold-bench floor.cc floor_loop.cc poold_bench.cc sweep.cc)
target_link_libraries(poold-bench PRIVATE poold_bench_harness poold::core CLI11::CLI11 hwy::hwy
                                          TBB::tbb)
# Nothing that is timed lies in these, and optimizing them is slow.
set_source_files_properties(fixture.cc poold_bench.cc sweep.cc PROPERTIES COMPILE_OPTIONS -O1)

add_test(NAME bench_smoke_test
         COMMAND ${CMAKE_COMMAND} -DBENCH=$<TARGET_FILE:poold-bench>
                 -DWORKLOADS=${CMAKE_CURRENT_SOURCE_DIR}/workloads.jsonl
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/smoke_test.cmake)
