find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_library(poold_workloads STATIC random_inputs.cc workloads.cc)
target_link_libraries(poold_workloads PUBLIC poold::spec PRIVATE nlohmann_json::nlohmann_json)

add_library(poold_npy STATIC file.cc npy_header.cc npy_reader.cc terminal.cc transpose.cc)
target_link_libraries(poold_npy PUBLIC poold::spec)

add_executable(poolctl
  axes.cc connection.cc main.cc output_file.cc pool_command.cc query_commands.cc signals.cc
  spec_flags.cc load/chart.cc load/command.cc load/generator.cc load/report_html.cc
  load/report_json.cc load/report_text.cc load/target.cc)
target_link_libraries(poolctl PRIVATE poold::client poold_npy poold_workloads absl::time
                                      absl::synchronization CLI11::CLI11 nlohmann_json::nlohmann_json)
# These run once per process, and CLI11 and JSON are slow to optimize fully.
set_source_files_properties(main.cc query_commands.cc workloads.cc load/report_json.cc
                            PROPERTIES COMPILE_OPTIONS -O1)
