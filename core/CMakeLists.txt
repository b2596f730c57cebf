# Spec and shape rules: all that the client library needs.
add_library(poold_spec STATIC axis.cc buffer_pool.cc names.cc problem.cc tensor.cc)
add_library(poold::spec ALIAS poold_spec)
target_compile_features(poold_spec PUBLIC cxx_std_20)
target_include_directories(poold_spec PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(poold_spec PUBLIC absl::status absl::statusor absl::strings absl::str_format
                                        Threads::Threads)
