/* The parts of ONNX's messages that pipecc uses, and the schema by which both the binary and the
 * JSON form are read into them. Absent fields are zero, except that absent text is "". */
#ifndef FRONTEND_ONNX_PROTO_H
#define FRONTEND_ONNX_PROTO_H

#include <jansson.h>
#include <stdint.h>

#define MANY(Item)                                                                                 \
    struct {                                                                                       \
        Item *items;                                                                               \
        int count;                                                                                 \
    }
#define EACH(item, many)                                                                           \
    for (typeof(*(many).items) *(item) = (many).items;                                             \
         (many).count && (item) < (many).items + (many).count; (item)++)

#define DEEPEST_MESSAGE 100

typedef struct {
    const char *data;
    size_t size;
} Bytes;

typedef struct {
    const char *key, *value;
} OnnxEntry;

typedef MANY(OnnxEntry) OnnxEntries;
typedef MANY(const char *) OnnxNames;

typedef struct {
    const char *name;
    MANY(int64_t) dims, wholes;
    MANY(float) floats;
    MANY(double) doubles;
    int64_t data_type, is_external;
    Bytes raw;
    OnnxEntries external, metadata;
} OnnxTensor;

typedef struct {
    MANY(int64_t) value; /* empty if the size is open */
    const char *name;
} OnnxDim;

typedef struct {
    MANY(OnnxDim) dims;
} OnnxShape;

typedef struct {
    int64_t data_type;
    OnnxShape *shape;
} OnnxTensorType;

typedef struct {
    OnnxTensorType *tensor;
} OnnxType;

typedef struct {
    const char *name;
    OnnxType *type;
    OnnxEntries metadata;
} OnnxValue;

typedef struct OnnxGraph OnnxGraph;

enum {
    ONNX_FLOAT = 1,
    ONNX_INT,
    ONNX_STRING,
    ONNX_TENSOR,
    ONNX_GRAPH,
    ONNX_FLOATS,
    ONNX_INTS,
    ONNX_STRINGS
};

typedef struct {
    const char *name, *refers_to;
    int64_t type, whole;
    float real;
    Bytes text;
    OnnxTensor *tensor;
    OnnxGraph *graph;
    MANY(float) reals;
    MANY(int64_t) wholes;
    MANY(Bytes) texts;
} OnnxAttribute;

typedef MANY(OnnxAttribute) OnnxAttributes;

typedef struct {
    const char *name, *op, *domain, *overload;
    OnnxNames inputs, outputs;
    OnnxAttributes attributes;
    OnnxEntries metadata;
} OnnxNode;

typedef MANY(OnnxNode) OnnxNodes;

struct OnnxGraph {
    OnnxNodes nodes;
    MANY(OnnxTensor) initializers;
    MANY(OnnxEntry) sparse_initializers; /* only counted */
    MANY(OnnxValue) inputs, outputs, values;
    OnnxEntries metadata;
};

typedef struct {
    const char *domain;
    int64_t version;
} OnnxOpset;

typedef MANY(OnnxOpset) OnnxOpsets;

typedef struct {
    const char *name, *domain, *overload;
    OnnxNames inputs, outputs;
    OnnxAttributes defaults;
    OnnxNodes nodes;
    OnnxOpsets opsets;
} OnnxFunction;

typedef struct {
    const char *producer;
    OnnxOpsets opsets;
    OnnxGraph *graph;
    MANY(OnnxFunction) functions;
} OnnxModel;

/* In permanent memory. Raw data stays where it is, in the mapped file. */
const OnnxModel *onnx_read_binary(const char *path);
const OnnxModel *onnx_read_json(const char *path, json_t *root);

/* The whole file, for as long as the compiler runs. */
Bytes map_file(const char *path);

/* NULL if there is no such key. */
const char *onnx_entry(OnnxEntries entries, const char *key);

/* ---- The schema ---- */

typedef enum {
    FIELD_TEXT,
    FIELD_BYTES,
    FIELD_WHOLE,
    FIELD_FLOAT,
    FIELD_DOUBLE,
    FIELD_MESSAGE
} FieldKind;

typedef struct Schema Schema;

typedef struct {
    uint32_t number;
    const char *name;
    size_t offset;
    FieldKind kind;
    bool repeated;
    const Schema *message;
    const char *const *choices; /* of an enumeration, which JSON spells out */
} SchemaField;

struct Schema {
    size_t size;
    const SchemaField *fields; /* up to one with no name */
};

extern const Schema onnx_model_schema;

void *schema_new(const Schema *schema);
/* Where the field's next value goes. For a message, that is the message itself. */
void *schema_slot(const SchemaField *field, void *message);
/* A permanent copy, or NULL if the bytes are not UTF-8 or hold a zero. */
const char *onnx_text(Bytes bytes);

#endif
