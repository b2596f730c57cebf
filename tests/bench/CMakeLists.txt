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

# The programs that need oneDNN. tests/bench/run sets dnnl_DIR and builds them.
find_package(dnnl CONFIG QUIET)
if(NOT dnnl_FOUND)
  return()
endif()
# oneDNN's environment has an Abseil and a protobuf of its own, which must not hide ours, so its
# target is taken apart. Its C++ runtime is newer than the compiler's, and is found at start-up.
get_target_property(dnnl_headers DNNL::dnnl INTERFACE_INCLUDE_DIRECTORIES)
list(TRANSFORM dnnl_headers PREPEND -idirafter)
add_library(poold_onednn STATIC EXCLUDE_FROM_ALL onednn_pool.cc)
target_compile_options(poold_onednn PRIVATE ${dnnl_headers})
target_link_libraries(poold_onednn PUBLIC poold::spec -Wl,$<TARGET_FILE:DNNL::dnnl>)
target_link_options(poold_onednn INTERFACE LINKER:--allow-shlib-undefined
                    LINKER:-rpath,$<TARGET_FILE_DIR:DNNL::dnnl>)

add_executable(onednn-worker EXCLUDE_FROM_ALL onednn_worker.cc)
target_link_libraries(onednn-worker PRIVATE poold_bench_harness poold_onednn)

if(TARGET poold)
  add_executable(baseline-server EXCLUDE_FROM_ALL baseline_server.cc)
  poold_generate_grpc(baseline-server)
  target_link_libraries(baseline-server PRIVATE poold_onednn poold_proto)
endif()
