# Spec and shape rules: all that the client library needs.
add_library(poold_spec STATIC axis.cc buffer_pool.cc names.cc problem.cc tensor.cc)
add_library(poold::spec ALIAS poold_spec)
target_compile_features(poold_spec PUBLIC cxx_std_20)
target_compile_definitions(poold_spec PUBLIC $<BUILD_INTERFACE:POOLD_VERSION="${PROJECT_VERSION}">)
target_include_directories(poold_spec PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(poold_spec PUBLIC absl::status absl::statusor absl::strings absl::str_format
                                        absl::inlined_vector Threads::Threads)

if(NOT POOLD_BUILD_CORE)
  return()
endif()
find_package(hwy CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)

set(kernels kernels/average_maps.cc kernels/float_stencils.cc kernels/hopeful_reducers.cc
            kernels/lifting_folds.cc
            kernels/lp_maps.cc kernels/max_maps.cc kernels/max_reducers.cc kernels/max_stencils.cc
            kernels/sum_reducers.cc kernels/wide_reducers.cc)
add_library(poold_kernels STATIC ${kernels})
target_link_libraries(poold_kernels PUBLIC poold::spec hwy::hwy)
# These let plain loops vectorize, and change no result.
target_compile_options(poold_kernels PRIVATE -fno-math-errno -fno-trapping-math -ffp-contract=off)
set(stencils kernels/float_stencils.cc kernels/max_stencils.cc)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=.*address")
  # With these checks the stencils take ten times as long to compile. Bounds are checked all the same.
  set_source_files_properties(${stencils} PROPERTIES COMPILE_OPTIONS
    "-fno-sanitize-address-use-after-scope;-fno-sanitize=null,alignment,object-size,pointer-overflow")
elseif(CMAKE_BUILD_TYPE STREQUAL Release AND CMAKE_CXX_FLAGS_RELEASE MATCHES -O3)
  # They are unrolled by hand, and packing pairs of their pointers into vectors would stall them.
  set_source_files_properties(${stencils} row_guard.cc stencil_pass.cc
                              PROPERTIES COMPILE_OPTIONS "-O2;-fno-tree-vectorize")
endif()
# Each target compiles every kernel again, so keep one per vector width, and the portable one.
set(POOLD_SIMD_TARGETS "HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_NEON" CACHE STRING "Highway targets to build")
target_compile_definitions(poold_kernels PUBLIC
  "$<BUILD_INTERFACE:HWY_DISABLED_TARGETS=(~(${POOLD_SIMD_TARGETS}|HWY_EMU128|HWY_SCALAR))>")

add_library(poold_core STATIC
  divisors.cc gradient.cc numbering.cc passes.cc plan.cc program.cc reduction.cc row_guard.cc
  space.cc stencil_choice.cc stencil_pass.cc strategy.cc tile_reducer.cc tiling.cc unpool.cc)
add_library(poold::core ALIAS poold_core)
target_link_libraries(poold_core PUBLIC poold_kernels TBB::tbb)
