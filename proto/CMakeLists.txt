# Debian's protobuf has no CONFIG package.
find_package(Protobuf CONFIG QUIET GLOBAL)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED GLOBAL)
endif()
find_package(gRPC CONFIG REQUIRED GLOBAL)
find_package(OpenSSL 3 REQUIRED)

# Adds to TARGET the C++ that protoc writes for PROTO; further arguments go to protoc.
function(poold_generate target proto suffix)
  set(out ${PROJECT_BINARY_DIR}/generated)
  string(REPLACE ".proto" ${suffix} stem ${out}/${proto})
  file(MAKE_DIRECTORY ${out})
  add_custom_command(
    OUTPUT ${stem}.cc ${stem}.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto ${ARGN}=${out} ${proto}
    DEPENDS ${PROJECT_SOURCE_DIR}/proto/${proto}
    VERBATIM)
  target_sources(${target} PRIVATE ${stem}.cc)
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${out}>)
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
endfunction()

function(poold_generate_messages target proto)
  poold_generate(${target} ${proto} .pb --cpp_out)
endfunction()

# poold itself uses no generated stubs; the ordinary server of the benchmark does.
function(poold_generate_grpc target)
  poold_generate(${target} poold/v1/pooling.proto .grpc.pb
                 --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> --grpc_out)
  target_link_libraries(${target} PUBLIC gRPC::grpc++)
endfunction()

add_library(poold_proto STATIC)
poold_generate_messages(poold_proto poold/v1/pooling.proto)

add_library(poold_codec STATIC codec.cc shm_socket.cc tls.cc wire_buffer.cc wire_reader.cc)
target_link_libraries(poold_codec PUBLIC poold::spec poold_proto gRPC::grpc++ PRIVATE OpenSSL::SSL)
