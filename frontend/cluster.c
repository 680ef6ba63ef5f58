/* Reads the description of what the stages will run on. Whatever it leaves out is that of one host
 * with the target's usual devices. */
#include <float.h>

#include "frontend/json.h"
#include "frontend/settings.h"
#include "ir/arena.h"
#include "ir/diagnostic.h"

/* Rates are far from the ends of a double, so that no sum of times overflows. */
#define LEAST_RATE 1.0
#define MOST_RATE 1e30
#define MOST_SECONDS 1e6

enum { UPDATE_BYTES = 48 }; /* that an optimizer moves for each parameter, mostly past the caches */

static void read_number(const char *place, const json_t *holder, const char *key, double least,
                        double most, double *number)
{
    *number = optional_real(place, holder, key, least, most, *number);
}

static void read_link(const char *path, const json_t *root, const char *key, Link *link)
{
    json_t *entry = optional_object(path, root, key);
    const char *place = format("%s: %s", path, key);
    check_keys(place, entry, WORDS("bandwidth", "latency"));
    read_number(place, entry, "bandwidth", LEAST_RATE, MOST_RATE, &link->bandwidth);
    read_number(place, entry, "latency", 0, MOST_SECONDS, &link->latency);
}

static void read_device(const char *path, const json_t *root, Precision precision, Cluster *cluster)
{
    static const char *const flops[] = {[PRECISION_F32] = "flops",
                                        [PRECISION_TF32] = "tf32_flops",
                                        [PRECISION_BF16] = "bf16_flops"};
    json_t *device = optional_object(path, root, "device");
    const char *place = format("%s: device", path);
    check_keys(place, device, WORDS("flops", "tf32_flops", "bf16_flops", "bandwidth", "launch"));
    read_number(place, device, "flops", LEAST_RATE, MOST_RATE, &cluster->flops);
    read_number(place, device, flops[precision], LEAST_RATE, MOST_RATE, &cluster->flops);
    read_number(place, device, "bandwidth", LEAST_RATE, MOST_RATE, &cluster->bandwidth);
    read_number(place, device, "launch", 0, MOST_SECONDS, &cluster->launch);
}

static void read_profile(const char *path, const json_t *root, Cluster *cluster)
{
    json_t *profile = optional_object(path, root, "profile"), *entry;
    const char *place = format("%s: profile", path), *name;
    check_keys(place, profile, WORDS("microbatch", "update", "nodes"));
    read_number(place, profile, "update", 0, MOST_SECONDS, &cluster->update);
    cluster->measured_microbatch = optional_whole(place, profile, "microbatch", 1, MAX_BATCH, 0);
    json_t *nodes = optional_object(place, profile, "nodes");
    json_object_foreach (nodes, name, entry) {
        if (is_doc(name, entry))
            continue;
        const char *own = format("%s of %s", place, quoted(name));
        Measured measured = {format("%s", name), .weights = -1};
        check_keys(own, entry, WORDS("forward", "backward", "weights"));
        read_number(own, entry, "forward", 0, MOST_SECONDS, &measured.forward);
        read_number(own, entry, "backward", 0, MOST_SECONDS, &measured.backward);
        read_number(own, entry, "weights", 0, MOST_SECONDS, &measured.weights);
        PUSH(permanent, cluster->measured, cluster->n_measured, measured);
    }
}

Cluster read_cluster(const char *path, TargetKind target, Precision precision)
{
    static const double gpu_flops[] = {
        [PRECISION_F32] = 15e12, [PRECISION_TF32] = 100e12, [PRECISION_BF16] = 200e12};
    const Cluster usual[N_TARGETS] = {
        [TARGET_CPU] = {path, .flops = 150e9, .bandwidth = 50e9, .launch = 0.3e-6,
                        .within_host = {15e9, 10e-6}},
        [TARGET_CUDA] = {path, .flops = gpu_flops[precision], .bandwidth = 1.3e12, .launch = 3e-6,
                         .within_host = {20e9, 20e-6}}};
    Cluster cluster = usual[target];
    cluster.between_hosts = (Link){1.2e9, 50e-6};
    json_t *root = path ? load_json(path) : NULL;
    check_keys(path, root,
               WORDS("device", "devices_per_host", "within_host", "between_hosts", "profile"));
    cluster.devices_per_host =
        (int)optional_whole(path, root, "devices_per_host", 1, MAX_PROCESSES, MAX_PROCESSES);
    read_device(path, root, precision, &cluster);
    read_link(path, root, "within_host", &cluster.within_host);
    read_link(path, root, "between_hosts", &cluster.between_hosts);
    cluster.update = UPDATE_BYTES / cluster.bandwidth;
    read_profile(path, root, &cluster);
    json_decref(root);
    return cluster;
}
