/* ONNX's binary form. */
#include "tests/fuzz/compile.h"

const char fuzz_file[] = "input.onnx";

void fuzz_read(const char *bytes, size_t size)
{
    compile_input(size);
}
