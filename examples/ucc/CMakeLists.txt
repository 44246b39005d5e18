# cmake -B build -D CMAKE_PREFIX_PATH='CONVENE_PREFIX;UCC_PREFIX' && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(ucc_allreduce C)

find_package(convene 2.0 REQUIRED)
find_path(UCC_INCLUDE_DIR ucc/api/ucc.h REQUIRED)
find_library(UCC_LIBRARY ucc REQUIRED)

add_executable(ucc_allreduce allreduce.c)
target_include_directories(ucc_allreduce SYSTEM PRIVATE "${UCC_INCLUDE_DIR}")
target_link_libraries(ucc_allreduce PRIVATE convene::convene "${UCC_LIBRARY}")
