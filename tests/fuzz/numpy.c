/* .npy and .npz, read from memory so that a step past the end is seen. */
#include "rtlib/data/npy.h"
#include "rtlib/data/zip.h"
#include "tests/fuzz/convert.h"

const char fuzz_file[] = "input.npz";

static void read_array(const char *bytes, size_t size)
{
    RtArray array = {.file = fuzz_file, .name = "x"};
    rt_npy_read(bytes, size, &array);
    convert(&array, size / 2);
}

void fuzz_read(const char *bytes, size_t size)
{
    RtMapping file = {(char *)fuzz_file, (char *)bytes, .size = size};
    if (!rt_zip_recognize(&file)) {
        read_array(bytes, size);
        return;
    }
    json_t *members = rt_zip_list(&file, ".npy"), *entry;
    const char *name;
    json_object_foreach (members, name, entry) {
        RtMember member = rt_zip_read(&file, entry, name);
        read_array(member.bytes, member.size);
    }
}
