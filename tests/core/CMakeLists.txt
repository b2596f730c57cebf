if(TARGET poold_core)
  poold_test(
    core_test
    SOURCES buffer_pool_test.cc float16_test.cc harness.cc names_test.cc numerics_test.cc
            paths_test.cc plan_test.cc random_test.cc reference_test.cc selection_test.cc
            shape_test.cc
    LIBRARIES poold::core poold_test_cases)
endif()
