poold_test(client_test SOURCES builders_test.cc client_test.cc conformance_test.cc
           LIBRARIES poold::client poold_test_cases poold_test_process)
set_source_files_properties(client_test.cc PROPERTIES COMPILE_DEFINITIONS
                            POOLD_QUICKSTART="$<TARGET_FILE:quickstart>")
add_dependencies(client_test poold quickstart)
