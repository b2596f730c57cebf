# Checks the contract of `poold-bench --json`: one object, with a time for each workload and no more.
# Takes -DBENCH=PROGRAM -DWORKLOADS=FILE.
execute_process(COMMAND ${BENCH} --workloads ${WORKLOADS} --threads 2 --json --filter yolo_sppf
                        --seconds 0.005
                OUTPUT_VARIABLE json COMMAND_ERROR_IS_FATAL ANY)
string(JSON count LENGTH "${json}")
if(NOT count EQUAL 2 OR NOT json MATCHES "^{[^{}]*}\n$")
  message(FATAL_ERROR "expected nothing but one object of two members, got: ${json}")
endif()
foreach(name yolo_sppf_first yolo_sppf_last)
  string(JSON type TYPE "${json}" ${name})
  string(JSON microseconds GET "${json}" ${name})
  if(NOT type STREQUAL "NUMBER" OR NOT microseconds GREATER 0)
    message(FATAL_ERROR "expected a positive number for ${name}, got: ${json}")
  endif()
endforeach()
