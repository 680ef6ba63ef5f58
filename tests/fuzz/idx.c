/* IDX, gzipped or not, and the files of bare integers that also come with no mark of their own. */
#include "rtlib/data/shelf.h"
#include "tests/fuzz/convert.h"

const char fuzz_file[] = "input.idx";

void fuzz_read(const char *bytes, size_t size)
{
    RtShelf shelf = rt_shelf_open(fuzz_file, true);
    if (shelf.kind != RT_SHELF_OTHER)
        return;
    RtTaken taken = rt_shelf_take(&shelf, size >= 1024 ? "uint16" : NULL, "x");
    convert(&taken.array, size);
}
