poold_test(scheduling_test SOURCES scheduling_test.cc LIBRARIES poold_scheduling poold_test_cases)

set(POOLD_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python that has pytest and NumPy")
foreach(suite calls lifecycle overload shared_memory startup streams tls)
  add_test(NAME server_${suite}
           COMMAND ${POOLD_PYTHON} -B -m pytest -q -p no:cacheprovider
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py --confcutdir ${PROJECT_SOURCE_DIR})
  set_tests_properties(server_${suite} PROPERTIES
                       TIMEOUT 900 ENVIRONMENT POOLD_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()
