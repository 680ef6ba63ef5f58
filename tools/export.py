"""Export a PyTorch module so that pipecc trains it as PyTorch would.

    from export import export
    export(model, {"x": images[:8]}, "model.onnx", loss="cross-entropy")

It needs the packages onnx and onnxscript. pipecc itself needs no Python.
"""

import copy
import json
import tempfile
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

LARGEST_INLINE = 1 << 30  # bytes of weights; an ONNX file cannot pass 2 GiB


def export(
    module: nn.Module,
    inputs: dict[str, Tensor],
    path: str | Path,
    loss: str | None = None,
    dynamo: bool = True,
) -> Path:
    """Write the graph to `path`, and a model file beside it, whose path is returned.

    `inputs` names the module's arguments, in order, and gives one microbatch of each. `loss` is
    cross-entropy, mse or bce. `dynamo=False` uses TorchScript, which takes some models that the
    default exporter does not, but loses detach() and fixes the microbatch size.
    """
    path, module = Path(path), copy.deepcopy(module)
    if not module.training:
        module.train()
    layers = module.named_modules(remove_duplicate=False)
    training = {name for name, layer in layers if layer.training}
    graph = _trace(module, inputs, dynamo)
    for node in graph.graph.node:
        if node.op_type == "BatchNormalization":
            owner = node.input[3].rpartition(".")[0]
            for attribute in node.attribute:
                if attribute.name == "training_mode" and node.input[3].endswith("running_mean"):
                    attribute.i = int(owner in training)
    _describe_tensors(graph.graph, module)
    size = sum(tensor.nbytes for tensor in module.state_dict().values())
    data = path.with_name(path.name + ".data")
    data.unlink(missing_ok=True)  # onnx would append to it
    onnx.save(graph, path, save_as_external_data=size > LARGEST_INLINE, location=data.name)

    rows = len(next(iter(inputs.values())))
    model: dict[str, Any] = {"onnx": path.name, "train": {"microbatch": rows}}
    if loss:
        model["loss"] = {"type": loss}
    path.with_suffix(".json").write_text(json.dumps(model, indent=2) + "\n")
    return path.with_suffix(".json")


def _trace(module: nn.Module, inputs: dict[str, Tensor], dynamo: bool) -> onnx.ModelProto:
    """Export with nothing folded. Batch norms go as in evaluation, which every version can do."""
    for layer in module.modules():
        if isinstance(layer, nn.Dropout) and not layer.training:
            layer.p = 0
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            layer.eval()
    options: dict[str, Any] = {
        "training": torch.onnx.TrainingMode.TRAINING,
        "do_constant_folding": False,
    }
    if dynamo:
        rows = torch.export.ShapesCollection()
        for tensor in inputs.values():
            rows[tensor] = {0: torch.export.Dim.AUTO}
        options = {
            "optimize": False,
            "dynamic_shapes": rows.dynamic_shapes(module, tuple(inputs.values())),
        }
    state = copy.deepcopy(dict(module.named_buffers()))  # tracing may update them
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Exporting a model while it is in training mode")
        file = Path(folder, "model.onnx")
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            str(file),
            input_names=list(inputs),
            output_names=["output"],
            dynamo=dynamo,
            verbose=False,
            **options,
        )
        graph = onnx.load(file)
    for name, buffer in module.named_buffers():
        buffer.copy_(state[name])
    for node in graph.graph.node:  # stack traces would give away the paths of this machine
        kept = [entry for entry in node.metadata_props if "stack_trace" not in entry.key]
        del node.metadata_props[:]
        node.metadata_props.extend(kept)
        node.doc_string = ""
    return graph


def _describe_tensors(graph: onnx.GraphProto, module: nn.Module) -> None:
    """Note what the exporters lose, and add what they drop, so that all of the state is saved."""
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    state = module.state_dict(keep_vars=True)
    padding = {id(e.weight): e.padding_idx for e in module.modules() if isinstance(e, nn.Embedding)}
    groups: dict[int, list[str]] = {}
    for name, tensor in state.items():
        groups.setdefault(id(tensor), []).append(name)
    for names in groups.values():
        tensor = state[names[0]]
        if not tensor.numel():
            continue
        name = next((name for name in names if name in initializers), names[0])
        if name in initializers and not tensor.is_floating_point():
            _rename(graph, initializers.pop(name), name + ".values")
        if name not in initializers:
            initializers[name] = graph.initializer.add()
        if not isinstance(tensor, nn.Parameter) or not initializers[name].name:
            initializers[name].CopyFrom(
                onnx.numpy_helper.from_array(tensor.detach().cpu().float().numpy(), name)
            )
        role = "parameter" if tensor.requires_grad else "frozen"
        notes = {
            "role": role if isinstance(tensor, nn.Parameter) else "buffer",
            "aliases": "\n".join(other for other in names if other != name) or None,
            "padding_idx": padding.get(id(tensor)),
        }
        for key, value in notes.items():
            if value is not None:
                initializers[name].metadata_props.add(key=f"pipecc.{key}", value=str(value))


def _rename(graph: onnx.GraphProto, tensor: onnx.TensorProto, name: str) -> None:
    for node in graph.node:
        node.input[:] = [name if read == tensor.name else read for read in node.input]
    tensor.name = name
