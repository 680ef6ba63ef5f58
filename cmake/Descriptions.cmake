# A script that writes the man page and the schema into the current folder. The flags, operators
# and schedules come from the program PIPECC itself, so they cannot fall behind.
cmake_minimum_required(VERSION 4.4)

# Sets `result` to the first word of each line, as the items of a JSON list.
function(first_words result lines)
    string(REGEX REPLACE "[ \t][^\n]*" "" words "${lines}")
    string(STRIP "${words}" words)
    string(REPLACE "\n" "\", \"" words "${words}")
    set(${result} "${words}" PARENT_SCOPE)
endfunction()

execute_process(COMMAND ${PIPECC} --man-page OUTPUT_FILE pipecc.1 COMMAND_ERROR_IS_FATAL ANY)

execute_process(COMMAND ${PIPECC} operators OUTPUT_VARIABLE lines COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE "[^\n]*Only in ONNX files[^\n]*\n" "" lines "${lines}")
first_words(OPERATORS "${lines}")
execute_process(COMMAND ${PIPECC} --complete --schedule ""
    OUTPUT_VARIABLE lines COMMAND_ERROR_IS_FATAL ANY)
first_words(SCHEDULES "${lines}")
file(READ ${CMAKE_CURRENT_LIST_DIR}/../share/model.schema.json.in template)
string(CONFIGURE "${template}" schema @ONLY)
file(WRITE model.schema.json "${schema}")
