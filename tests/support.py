"""Small searches, real processes and real files for the tests."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.utils.flop_counter import FlopCounterMode
from typer.testing import CliRunner

import lonas
from lonas.cli.main import app
from lonas.evolution.engine import round_seed
from lonas.evolution.spaces import sample_distinct
from lonas.runs.job import TrainingJob
from lonas.runs.run import CHECKPOINT, read_checkpoint
from lonas.runtime.progress import listening
from lonas.settings.fields import Settings
from lonas.settings.recipe import TrainingSettings
from lonas.spaces.spec import NetworkSpec
from lonas.training.recipes import named_recipe

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
GENOME = "2-4-2-1_4-4-1-0+2-8-2-1"
EVERY_LEAN_BLOCK = "lean:conv8-pool_res8-se_basic4-stride_sep8-k5_inv8-x2-se-swish_reg8-g2-pool_conv8-k1"
TINY = {
    "population": 6,
    "generations": 6,
    "units": [2, 2],
    "blocks": [1, 2],
    "min_product": 8,
    "max_product": 32,
    "batch_size": 8,
    "draws": 1,
    "final_draws": 1,
    "finalists": 2,
    "threads": 1,
    "device": "cpu",
}
PRECISIONS = "float32", "bfloat16"
COLOURS = {"blue": (30, 30, 200), "green": (30, 200, 30), "red": (200, 30, 30)}


def set_precision(patch, name):
    """Any CPU can compute in bfloat16, if slowly."""
    for module in ("lonas.runtime.hardware", "lonas.training.step"):
        patch.setattr(f"{module}.has_fast_bfloat16", lambda device: name == "bfloat16")


def shared_table(name):
    path = ROOT.parent / "shared" / "tables" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/tables/{name}")
    return path


def run_example(page, word):
    """Run the page's Python example that has the word, and return its names."""
    examples, names = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL), {}
    exec(next(each for each in examples if word in each), names)
    return names


def tiny_config(path, **changes):
    path.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in (TINY | changes).items()))
    return path


def invoke(*arguments, code=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def as_json(*arguments):
    return json.loads(invoke(*arguments, "--json").stdout)


def refusal(*arguments):
    result = invoke(*arguments, code=2)
    assert not result.stdout
    return result.stderr


def start(*arguments, **options):
    command = [sys.executable, "-m", "lonas", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_until(condition, process):
    deadline = time.monotonic() + 180
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def scored(run):
    return len(read_checkpoint(run).state.scored) if (run / CHECKPOINT).exists() else 0


def state_of(run):
    return read_checkpoint(run).state


def picture(colour, seed, size=(12, 12)):
    noise = np.random.default_rng(seed).integers(-30, 30, (*size, 3))
    return Image.fromarray((noise + colour).astype(np.uint8))


def write_classes(root, count=10, classes=COLOURS, seed=0):
    for name, colour in classes.items():
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            picture(colour, [seed, number]).save(root / name / f"{number}.png")
    return root


def same_weights(first, second):
    ours, theirs = (lonas.load_model(path).state_dict() for path in (first, second))
    return all(map(torch.equal, ours.values(), theirs.values()))


def stop_at(task, step):
    def listener(progress):
        if (progress.task, progress.done) == (task, step):
            raise KeyboardInterrupt

    return listening(listener)


def job_for(data, genome=GENOME, **settings):
    return TrainingJob(
        genome=genome,
        network=NetworkSpec(data.channels, data.image_size, len(data.classes)),
        recipe=named_recipe(
            TrainingSettings(**{"recipe": "standard"} | settings), data.epochs, len(data.train)
        ),
        seed=0,
        flips=True,
        data_fingerprint="",
    )


def first_genomes(count, **settings):
    return sample_distinct(Settings(**settings).space_for(NetworkSpec()), count, Random(round_seed(0, 0)))


def measured_cost(network, channels, size, classes):
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        assert network.eval()(next(network.parameters()).new_zeros(1, channels, *size)).shape == (1, classes)
    return {
        "params": sum(each.numel() for each in network.parameters()),
        "macs": counter.get_total_flops() // 2,
    }


def stripes(seed, vertical, bands=1, side=12):
    """Noisy stripes from 0 to 1, as (side, side, bands)."""
    pattern = np.indices((side, side))[int(vertical)] // 2 % 2
    return 0.5 * pattern[..., None] + 0.5 * np.random.default_rng([seed, int(vertical)]).random(
        (side, side, bands)
    )


def write_stripes(root, save, count=10, suffix=".png", bands=1, seed=0):
    for vertical, name in enumerate(("across", "down")):
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            save(root / name / f"{number}{suffix}", stripes(1000 * seed + number, vertical, bands))
    return root


def save_12_bit(path, values):
    Image.fromarray(np.uint16(values[..., 0] * 4095)).save(path)


def scene(seed, size=(72, 96)):
    """Like a photo: blobs of several sizes, different for each seed."""
    rng = np.random.default_rng(seed)
    layers = (Image.fromarray(rng.integers(0, 220, (cells, cells, 3), np.uint8)) for cells in (3, 7, 18))
    return Image.fromarray(np.uint8(np.mean([each.resize(size[::-1]) for each in layers], 0)))


def write_images(root, images):
    """From paths under the root to Pillow images or arrays."""
    for name, image in images.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (image if isinstance(image, Image.Image) else Image.fromarray(np.uint8(image))).save(root / name)
    return root


def write_scenes(root, count=10, first=0, suffix=".png"):
    """Two classes that mean nothing."""
    return write_images(
        root, {f"{'ab'[n % 2]}/{n}{suffix}": scene(n) for n in range(first, first + 2 * count)}
    )


def write_bursts(root, things=8, frames=3, side=48):
    """Things on a plain ground, with frames a pixel apart. Stored fixtures are of these very pixels."""
    for number in range(2 * things):
        rng = np.random.default_rng(number)
        thing = np.kron(rng.integers(0, 160, (7, 7, 3)), np.ones((3, 3, 1)))
        thing[..., 0] += 60 * (number % 2)
        top, left = rng.integers(4, side - 26, 2)
        for frame in range(frames):
            pixels = np.full((side, side, 3), 200.0)
            pixels[top : top + 21, left + frame // 2 : left + frame // 2 + 21] = thing
            name = f"{'ab'[number % 2]}/{'abcdefghij'[frame]}{number}.png"
            write_images(root, {name: pixels + rng.integers(-2, 3, pixels.shape)})
    return root


def shorten_fits(patch, epochs):
    """Ample time, so that a busy machine does not matter, and little to spend it on."""
    patch.setattr("lonas.fitting.joint_search.MOST_SCORINGS", 6)
    patch.setattr("lonas.training.schedule.most_epochs", lambda data: epochs)


def saved_teacher(folder, architecture, side, **arguments):
    timm = pytest.importorskip("timm")
    torch.manual_seed(0)
    model = timm.create_model(architecture, **arguments)
    folder.mkdir()
    save_file({name: each.clone() for name, each in model.state_dict().items()}, folder / "model.safetensors")
    config = {
        "architecture": architecture,
        "model_args": arguments,
        "pretrained_cfg": model.pretrained_cfg | {"input_size": [3, side, side]},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder
