find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)

# The parts that need no gRPC, which tests also drive directly.
add_library(poold_scheduling STATIC admission.cc batcher.cc machine.cc metrics.cc)
target_link_libraries(poold_scheduling PUBLIC poold::core prometheus-cpp::core)

add_executable(poold
  call.cc event_loop.cc health_service.cc inference_codec.cc inference_parameters.cc
  inference_service.cc listener.cc log.cc main.cc memory_keeper.cc pool_item.cc pool_stream.cc
  pooling_service.cc router.cc server.cc shared_regions.cc)
poold_generate_messages(poold grpc/health/v1/health.proto)
poold_generate_messages(poold inference/inference.proto)
target_link_libraries(poold PRIVATE
  poold_scheduling poold_codec gRPC::grpc++_reflection absl::flat_hash_set absl::hash absl::time
  absl::synchronization
  prometheus-cpp::pull spdlog::spdlog CLI11::CLI11 nlohmann_json::nlohmann_json)
# These run once, or rarely, and are slow to optimize fully.
set_source_files_properties(log.cc main.cc server.cc PROPERTIES COMPILE_OPTIONS -O1)
# GCC 12 wrongly suspects the variants that pass through StatusOr here.
set_source_files_properties(inference_codec.cc inference_parameters.cc pooling_service.cc
                            PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
