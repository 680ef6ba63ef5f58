# A program that trains a model on data of its own. STAGES is where spirals.json was compiled to.
cmake_minimum_required(VERSION 4.4)
project(spirals C)

set(STAGES "${CMAKE_CURRENT_SOURCE_DIR}/stages" CACHE PATH "The model's folder of stages")
add_subdirectory("${STAGES}" stages)

add_executable(train train.c)
target_link_libraries(train PRIVATE pipecc_model m)
