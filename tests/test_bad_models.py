"""A model or a command line that is wrong gets a message that locates it, and changes nothing."""

import json

import pytest

from support.command import pipecc
from support.compare import assert_mentions
from support.model import REMOVED, classifier, edited, make_node
from support.stages import compile_model, emitted_files


def act(op, inputs, **attrs):
    """Puts another node in place of `act`. Its usual input is `hidden`, f32[4,7]."""
    return {"nodes/1": make_node(op, inputs, ["act"], attrs)}


ATTENTION_INPUTS = {"inputs/q": "f32[batch,2,3,4]", "inputs/past": "f32[batch,2,5,4]"}

# The edits that spoil the model, and what the message must mention besides the file.
BAD_MODELS = {
    "inner_dimensions": ({"parameters/head.weight": "f32[3,11]"}, ["logits", 7, 11]),
    "broadcast": (act("Add", ["hidden", "x"]), ["act", 7, 5]),
    "reshape": (act("Reshape", ["hidden", [3, 9]]), ["act", 9]),
    "axis": (act("Softmax", ["hidden"], axis=6), ["act", "axis", 6]),
    "permutation": (act("Transpose", ["hidden"], perm=[1, 1]), ["act", "perm"]),
    "channels": (
        {"inputs/image": "f32[batch,3,8,8]", "parameters/filters": "f32[4,13,3,3]"}
        | act("Conv", ["image", "filters"]),
        ["act", 3, 13],
    ),
    "element_type": ({"inputs/label": "f32[batch]"}, ["loss", "label", "f32"]),
    "too_many_inputs": (act("Tanh", ["hidden", "hidden"]), ["act", "Tanh"]),
    "too_few_inputs": (act("Add", ["hidden"]), ["act", "Add"]),
    "unknown_key": ({"optimiser": {}}, ["optimiser"]),
    "unknown_node_key": ({"nodes/1/in_place": True}, ["in_place"]),
    "unknown_train_key": ({"train/micro_batch": 2}, ["micro_batch"]),
    "unknown_pipeline_key": ({"pipeline": {"chunks": 2}}, ["chunks"]),
    "unknown_parameter_key": (
        {"parameters/head.bias": {"type": "f32[3]", "freeze": True}},
        ["head.bias", "freeze"],
    ),
    "unknown_optimizer": ({"train/optimizer/type": "lion"}, ["lion", "adamw"]),
    "other_optimizers_option": ({"train/optimizer/betas": [0.9, 0.99]}, ["betas"]),
    "unknown_operator": (act("Tanhh", ["hidden"]), ["act", "Tanhh"]),
    "unknown_attribute": (act("Tanh", ["hidden"], slope=2), ["act", "slope"]),
    "attribute_type": (act("Softmax", ["hidden"], axis="last"), ["act", "axis"]),
    "attribute_value": (
        act("Gelu", ["hidden"], approximate="sigmoid"),
        ["act", "approximate", "sigmoid"],
    ),
    "missing_attribute": (act("Concat", ["hidden", "hidden"]), ["act", "axis"]),
    "unsupported_mode": (act("Pad", ["hidden", [0, 0, 0, 0]], mode="mirror"), ["act", "mode"]),
    "lengths_of_keys": (
        ATTENTION_INPUTS | act("Attention", ["q", "q", "q", "", "past", "past", [1]]),
        ["act", "Attention"],
    ),
    "cycle": (act("Add", ["hidden", "logits"]), ["act", "logits"]),
    "reads_itself": (act("Add", ["hidden", "act"]), ["act"]),
    "missing_tensor": ({"parameters/head.bias": REMOVED}, ["logits", "head.bias"]),
    "defined_twice": ({"nodes/1/outputs": ["hidden"], "nodes/2/inputs/0": "hidden"}, ["hidden"]),
    "unknown_loss": ({"loss": "cost"}, ["cost"]),
    "loss_not_scalar": ({"loss": "logits"}, ["logits"]),
    "unknown_output": ({"outputs": ["scores"]}, ["scores"]),
    "unknown_element": ({"inputs/x": "f33[batch,5]"}, ["x", "f33"]),
    "negative_size": ({"parameters/head.bias": "f32[-3]"}, ["head.bias"]),
    "overflowing_size": ({"parameters/vast": "f32[4294967296,4294967296]"}, ["vast"]),
    "constant_length": (
        {"constants": {"table": {"type": "f32[3]", "values": [1, 2]}}},
        ["table", 3, 2],
    ),
    "constant_index": (act("Gather", ["hidden", [0, 1, 2, 3, 4, 5, 19]], axis=1), ["act", 19, 7]),
    "inplace_on_parameter": (
        {
            "parameters/gain": "f32[4,7]",
            "nodes/1": make_node("Mul", ["gain", "hidden"], ["act"], {}, inplace=True),
        },
        ["act", "gain"],
    ),
    "nodes_not_a_list": ({"nodes": 3}, ["nodes"]),
    "microbatch_not_dividing": ({"train/microbatch": 3}, ["microbatch", 3, 8]),
    "batch_of_zero": ({"train/batch": 0}, ["batch"]),
    "batch_with_a_fraction": ({"train/batch": 8.5}, ["batch", 8.5]),
    "more_stages_than_nodes": ({"pipeline": {"stages": 19}}, [19]),
    "unknown_cut": ({"pipeline": {"cuts": ["middle"]}}, ["middle"]),
    "unknown_schedule": ({"pipeline": {"schedule": "2f2b"}}, ["2f2b", "1f1b"]),
    "replica_count": ({"pipeline": {"stages": 2, "replicas": [1, 2, 1]}}, [2, 3]),
    "pipedream_with_clipping": (
        {"pipeline": {"schedule": "pipedream"}, "train/clip_norm": 1},
        ["clip_norm", "pipedream-2bw"],
    ),
}

BAD_MODELS |= {
    "near_key": ({"train/microbtach": 2}, ["did you mean 'microbatch'"]),
    "near_operator": (act("tanh", ["hidden"]), ["did you mean 'Tanh'"]),
    "near_tensor": ({"nodes/2/inputs/1": "head.wieght"}, ["did you mean 'head.weight'"]),
    "near_choice": ({"train/optimizer/type": "AdamW"}, ["did you mean 'adamw'"]),
    "nine_axes": ({"inputs/x": "f32[batch,5,1,1,1,1,1,1,1]"}, ["x", "8 axes"]),
    "vast_weights": ({f"parameters/w{i}": f"f32[{2**40}]" for i in range(17)}, ["64 TiB"]),
    "vast_step": (
        {"inputs/x": f"f32[batch,{2**36}]", "parameters/hidden.weight": f"f32[7,{2**36}]"}
        | {"train/batch": 2**16},
        ["4 PiB"],
    ),
}

GOOD_TEXT = json.dumps(classifier().spec)
BAD_TEXTS = {
    "empty": ("", []),
    "cut_short": (GOOD_TEXT[:200], []),
    "not_an_object": ("[1, 2]", []),
    "repeated_key": (GOOD_TEXT.replace('"loss": "loss"', '"loss": "loss", "loss": "loss"'), []),
    "deeply_nested": ("[" * 100_000, [2048]),
    "comment": ("// mine\n" + GOOD_TEXT, ["comments"]),
    "comma_in_object": (GOOD_TEXT[:-1] + ",}", ["comma"]),
    "comma_in_list": (GOOD_TEXT.replace('"]', '",]'), ["comma"]),
    "python": (str(classifier().spec), ["double quotes"]),
    "infinity": (GOOD_TEXT.replace("0.1", "-Infinity"), ['"-inf"']),
    "windows_path": ('{"onnx": "C:\\models"}', ["backslash"]),
    "utf_16": (GOOD_TEXT.encode("utf-16"), ["UTF-8"]),
    "latin_1": (GOOD_TEXT.replace("tested", "größe").encode("latin-1"), ["UTF-8"]),
}


def refusal(text, folder, *flags, status=1):
    """Compiles over the stages of a good model, which must survive. Returns the message."""
    stages = compile_model(classifier(), folder).folder
    before = emitted_files(stages)
    (folder / "spoiled.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    output = pipecc(folder / "spoiled.json", "-o", stages, *flags, status=status)
    assert emitted_files(stages) == before
    return output


@pytest.mark.parametrize("name", BAD_MODELS)
def test_bad_model(name, tmp_path):
    edits, words = BAD_MODELS[name]
    output = refusal(json.dumps(edited(classifier().spec, edits)), tmp_path)
    assert_mentions(output, "spoiled.json", *words)


@pytest.mark.parametrize("name", BAD_TEXTS)
def test_bad_json(name, tmp_path):
    text, words = BAD_TEXTS[name]
    assert_mentions(refusal(text, tmp_path), "spoiled.json", *words)


def test_missing_model_file(tmp_path):
    assert_mentions(
        pipecc(tmp_path / "absent.json", "-o", tmp_path / "out", status=1), "absent.json"
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("flags, word", [("--stages 19", 19), ("--cuts middle", "middle")])
def test_flag_that_does_not_fit_the_model(flags, word, tmp_path):
    assert_mentions(refusal(GOOD_TEXT, tmp_path, *flags.split()), "spoiled.json", word)


@pytest.mark.parametrize(
    "flags", ["--stagez 2", "--stages", "--stages two", "--stages 0", "--replicas 1,x"]
)
def test_bad_usage(flags, tmp_path):
    assert_mentions(refusal(GOOD_TEXT, tmp_path, *flags.split(), status=2), flags.split()[0])


def test_no_arguments_is_bad_usage():
    assert "usage" in pipecc(status=2).lower()


def test_whole_number_may_have_a_point(tmp_path):
    model = classifier()
    model.spec["train"]["batch"] = 16.0
    pipecc(model.write(tmp_path / "model.json"), "-o", tmp_path / "out")
    assert json.loads((tmp_path / "out/plan.json").read_text())["batch"] == 16
