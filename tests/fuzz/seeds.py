"""The sound inputs that each fuzzer starts from."""

import gzip
import io
import json
import zipfile
from unittest import mock

import numpy as np
import onnx
from google.protobuf import json_format

from operator_cases import FAMILIES
from operator_cases.models import build_model, has_gradient
from support import tensor_files
from support.command import ROOT
from support.model import classifier
from support.onnx_nodes import node_tests

LARGEST = 4000  # bytes
ARRAYS = [
    np.arange(6).reshape(2, 1, 3).astype(dtype)
    for dtype in ("bool", "uint8", "int32", "int64", "float16", "float32", "float64")
]
SCHEDULES = "auto", "gpipe", "zb-h1", "interleaved", "pipedream", "pipedream-2bw"


def onnx_models():
    blobs = [case.model.SerializeToString() for case in node_tests()]
    return [blob for blob in blobs if len(blob) < LARGEST][::3]


def model_files():
    specs = [
        build_model([case], "parameters" if has_gradient(case) else "constants").spec
        for cases in FAMILIES.values()
        for case in cases
    ]
    for schedule in SCHEDULES:
        layout = {"stages": 2, "replicas": [2, 1], "schedule": schedule, "recompute": "always"}
        specs.append(classifier().spec | {"pipeline": layout})
    specs += [
        json.loads((ROOT / "models" / f"{name}.json").read_text())
        for name in ("mlp", "fashion_cnn", "gpipe_ddp", "passthrough")
    ]
    specs += [json_format.MessageToDict(onnx.load_from_string(blob)) for blob in onnx_models()[::4]]
    blobs = [json.dumps(spec, separators=(",", ":")).encode() for spec in specs]
    return [blob for blob in blobs if len(blob) < LARGEST]


def written(save, *arguments, **named):
    file = io.BytesIO()
    save(file, *arguments, **named)
    return file.getvalue()


def numpy_files():
    arrays = [*ARRAYS, np.asfortranarray(ARRAYS[2], ">i2")]
    blobs = [written(np.save, array) for array in arrays]
    for limit in (zipfile.ZIP64_LIMIT, 10):
        with mock.patch.object(zipfile, "ZIP64_LIMIT", limit):
            blobs += [written(save, *arrays[-2:]) for save in (np.savez, np.savez_compressed)]
    return blobs


def idx_files():
    blobs = [tensor_files.encode_idx(a) for a in ARRAYS if a.dtype.name in tensor_files.IDX_CODES]
    tokens = np.array([20240520, 1, 2] + [0] * 254, np.int32).tobytes()
    return [*blobs, *(gzip.compress(blob, mtime=0) for blob in blobs), tokens]


SEEDS = {
    "model_file": model_files,
    "onnx": onnx_models,
    "safetensors": lambda: [tensor_files.encode({"a": a, "b": a[0]}) for a in ARRAYS],
    "numpy": numpy_files,
    "idx": idx_files,
    "manifest": lambda: [file.read_bytes() for file in (ROOT / "tests").rglob("manifest.json")],
}
