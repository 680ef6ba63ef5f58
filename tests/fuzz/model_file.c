/* Model files, and ONNX's JSON form. */
#include "tests/fuzz/compile.h"

const char fuzz_file[] = "input.json";

void fuzz_read(const char *bytes, size_t size)
{
    compile_input(size);
}
