/* A checkpoint's manifest. Its members are read before its checksum, so damage reaches them all. */
#include "rtlib/checkpoint/manifest.h"
#include "tests/fuzz/harness.h"

const char fuzz_file[] = RT_MANIFEST_NAME;

void fuzz_read(const char *bytes, size_t size)
{
    RtManifest manifest = rt_manifest_parse(fuzz_file, bytes, size);
    rt_manifest_text(&manifest);
}
