"""Reads and writes safetensors, and writes IDX."""

import gzip
import json

import numpy as np

DTYPES = {"F32": "float32", "I32": "int32", "I64": "int64", "BOOL": "bool", "U8": "uint8"}
DTYPES |= {"F16": "float16", "F64": "float64", "BF16": "V2"}  # NumPy has no bfloat16
DTYPE_NAMES = {np.dtype(numpy_name).name: name for name, numpy_name in DTYPES.items()}
IDX_CODES = {"uint8": 0x08, "int32": 0x0C, "float32": 0x0D}


def load(path):
    blob = path.read_bytes()
    start = 8 + int.from_bytes(blob[:8], "little")
    header = json.loads(blob[8:start])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        flat = np.frombuffer(blob[start + begin : start + end], DTYPES[entry["dtype"]])
        tensors[name] = flat.reshape(entry["shape"]).copy()
    return tensors


def encode(tensors):
    header, body = {}, bytearray()
    for name, tensor in tensors.items():
        header[name] = {
            "dtype": DTYPE_NAMES[tensor.dtype.name],
            "shape": tensor.shape,
            "data_offsets": [len(body), len(body) + tensor.nbytes],
        }
        body += tensor.tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + body


def save(path, tensors):
    path.write_bytes(encode(tensors))
    return path


def encode_idx(tensor):
    blob = bytes([0, 0, IDX_CODES[tensor.dtype.name], tensor.ndim])
    blob += np.array(tensor.shape, ">u4").tobytes()
    return blob + tensor.astype(tensor.dtype.newbyteorder(">")).tobytes()


def save_idx(path, tensor):
    """Gzipped if the name ends in .gz."""
    blob = encode_idx(tensor)
    path.write_bytes(gzip.compress(blob) if path.suffix == ".gz" else blob)
    return path
