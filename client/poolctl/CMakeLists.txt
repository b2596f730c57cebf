find_package(nlohmann_json CONFIG REQUIRED)

add_library(poold_workloads STATIC random_inputs.cc workloads.cc)
target_link_libraries(poold_workloads PUBLIC poold::spec PRIVATE nlohmann_json::nlohmann_json)
