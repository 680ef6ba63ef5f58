/* A checkpoint's manifest: JSON that says where the run stood, and which files hold its state. */
#ifndef RTLIB_CHECKPOINT_MANIFEST_H
#define RTLIB_CHECKPOINT_MANIFEST_H

#include <jansson.h>
#include <stdint.h>

#define RT_MANIFEST_NAME "manifest.json"
#define RT_MANIFEST_FORMAT 1
#define RT_MOST_MANIFEST_BYTES (1 << 20)

/* The file NAME.safetensors beside the manifest. */
typedef struct {
    const char *name;
    int64_t bytes;
    uint32_t crc;
} RtManifestFile;

typedef struct {
    const char *model;
    uint64_t graph; /* RtPlan.graph */
    int64_t step;
    /* With the step, these fix the next row. A stream has 0 rows. */
    int64_t batch, rows;
    uint64_t seed;
    bool shuffled;
    double best_loss; /* of the evaluations before this step; infinite if there was none */
    int n_files;
    RtManifestFile *files;
    json_t *owner; /* of the strings, if it was parsed */
} RtManifest;

/* Ends the run, naming `path`, unless the bytes are a sound manifest of a known format. */
RtManifest rt_manifest_parse(const char *path, const char *bytes, int64_t size);
void rt_manifest_free(RtManifest *manifest);

/* The caller frees it. */
char *rt_manifest_text(const RtManifest *manifest);

#endif
