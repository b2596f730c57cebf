find_package(GTest CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

# poold_test(NAME SOURCES file... LIBRARIES target...) adds one GoogleTest program to CTest.
function(poold_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  # Tests spend their time in the product, and optimizing them triples the build.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endfunction()

# Debian's packages of pytest and NumPy belong to this interpreter.
set(POOLD_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python that has pytest, NumPy and grpcio")

# poold_pytest(NAME FILE [VARIABLE=value...]) adds one pytest file to CTest.
function(poold_pytest name file)
  add_test(NAME ${name} COMMAND ${POOLD_PYTHON} -B -m pytest -q -p no:cacheprovider
                                ${CMAKE_CURRENT_SOURCE_DIR}/${file} --confcutdir ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
                       TIMEOUT 900 ENVIRONMENT "POOLD_BIN_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};${ARGN}")
endfunction()

add_subdirectory(support)
add_subdirectory(core)
if(TARGET poold)
  add_subdirectory(proto)
  add_subdirectory(server)
  add_subdirectory(client)
  add_subdirectory(poolctl)
  add_subdirectory(bench)
  add_subdirectory(package)
endif()
if(POOLD_BUILD_FUZZERS)
  add_subdirectory(fuzz)
endif()
