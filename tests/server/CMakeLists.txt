poold_test(scheduling_test SOURCES scheduling_test.cc LIBRARIES poold_scheduling poold_test_cases)

foreach(suite calls connections held_requests lifecycle overload shared_memory startup streams tls)
  poold_pytest(server_${suite} test_${suite}.py)
endforeach()
