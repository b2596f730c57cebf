add_library(poold_client STATIC
  builders.cc client.cc connections.cc pool_exchange.cc shared_arena.cc stream_call.cc unary_call.cc)
add_library(poold::client ALIAS poold_client)
target_include_directories(poold_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(poold_client PUBLIC poold::spec absl::time PRIVATE poold_codec)
# GCC 12 wrongly suspects the variants that pass through StatusOr here.
set_source_files_properties(builders.cc PROPERTIES COMPILE_OPTIONS
                            $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)

if(POOLD_BUILD_PROGRAMS)
  add_subdirectory(poolctl)
  add_executable(quickstart examples/quickstart.cc)
  target_link_libraries(quickstart PRIVATE poold::client)
endif()
