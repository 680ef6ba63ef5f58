/* Safetensors, read from memory so that a step past the end is seen, and measured as a stream is.
 */
#include "rtlib/tensors/safetensors.h"
#include "tests/fuzz/convert.h"

const char fuzz_file[] = "input.safetensors";

void fuzz_read(const char *bytes, size_t size)
{
    if (rt_safetensors_recognize(bytes, size) && rt_safetensors_header_end(bytes) <= (int64_t)size)
        rt_safetensors_end(bytes);
    RtSafetensors file = rt_safetensors_read(fuzz_file, bytes, size);
    const char *name;
    json_t *entry;
    json_object_foreach (file.tensors, name, entry) {
        RtArray array;
        rt_safetensors_find(&file, name, &array);
        convert(&array, size);
    }
}
