poold_test(load_math_test SOURCES load_math_test.cc)

# Debian's packages of pytest and NumPy belong to this interpreter.
set(POOLD_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python that has pytest and NumPy")
foreach(suite files load pool)
  add_test(NAME poolctl_${suite}
           COMMAND ${POOLD_PYTHON} -B -m pytest -q -p no:cacheprovider
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py --confcutdir ${PROJECT_SOURCE_DIR})
  set_tests_properties(poolctl_${suite} PROPERTIES
                       TIMEOUT 900 ENVIRONMENT POOLD_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()
