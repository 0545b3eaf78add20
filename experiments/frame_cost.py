"""The instructions of the header's resize on emulated Arm cores. It needs arm-none-eabi-gcc, and Unicorn."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import nnls

from experiments.common import parser, write_result
from lonas.boards.instructions import resizing_instructions, resizing_work
from lonas.deploy.templates import rendered
from lonas.quantities.shape import Shape

FORMATS = "RGB888", "RGB565_BIG_ENDIAN", "RGB565_LITTLE_ENDIAN", "GREY", "BGR888", "YUV422"
QVGA, USUAL = (240, 320), Shape(3, 96, 96)
IMAGES = Shape(3, 32, 32), Shape(1, 48, 64), Shape(3, 72, 96), USUAL, Shape(3, 128, 128)
CODE, RETURN, STACK, INPUT, FRAME = 0x1000, 0x800, 0x100000, 0x100000, 0x200000


def compiled(image: Shape, flags: str, kind: str) -> bytes:
    about = {"network": {"channels": image.channels}}
    source = (
        "#include <stddef.h>\n#include <stdint.h>\ntypedef int8_t model_value;\n"
        f"#define MODEL_INPUT_HEIGHT {image.height}\n#define MODEL_INPUT_WIDTH {image.width}\n"
        + rendered("frame.h", "model", card=about, record={"int8": True}, aspects=None)
        + '__attribute__((section(".init"))) void _start(int8_t *input, const uint8_t *frame, int w, int h) {'
        f"model_set_input(input, frame, w, h, MODEL_{kind}); }}"
    )
    with tempfile.TemporaryDirectory() as folder:
        built, options = (
            f"{folder}/a.elf",
            f"-mthumb -nostdlib -Wl,--section-start=.init={CODE:#x} {flags}".split(),
        )
        command = ["arm-none-eabi-gcc", *options, "-xc", "-", "-o", built, "-lgcc"]
        subprocess.run(command, input=source.encode(), check=True)
        subprocess.run(["arm-none-eabi-objcopy", "-Obinary", built, f"{folder}/a.bin"], check=True)
        return Path(folder, "a.bin").read_bytes()


def counted(
    frame: tuple[int, int], image: Shape, flags: str = "-mcpu=cortex-m4 -O2", kind: str = FORMATS[1]
) -> int:
    import unicorn
    from unicorn import arm_const as arm

    code, total = compiled(image, flags, kind), 0

    @cache
    def instructions_in(address: int, size: int) -> int:
        """A Thumb instruction has a second halfword if its first begins with 11101 or more."""
        return size and 1 + instructions_in(
            address + (step := 4 if code[address - CODE + 1] >= 0xE8 else 2), size - step
        )

    def count(machine: Any, address: int, size: int, _: object) -> None:
        nonlocal total
        total += instructions_in(address, size)

    machine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
    machine.mem_map(0, 0x400000)
    machine.mem_write(CODE, code)
    machine.mem_write(FRAME, np.random.default_rng(0).bytes(3 * frame[0] * frame[1]))
    registers = {"R0": INPUT, "R1": FRAME, "R2": frame[1], "R3": frame[0], "SP": STACK, "LR": RETURN + 1}
    for name, value in registers.items():
        machine.reg_write(getattr(arm, f"UC_ARM_REG_{name}"), value)
    machine.hook_add(unicorn.UC_HOOK_BLOCK, count)
    machine.emu_start(CODE + 1, RETURN)
    return total


def main() -> None:
    parser(__doc__).parse_args()
    cases = [(frame, image) for frame in ((120, 160), QVGA) for image in IMAGES]
    counts = [counted(*case) for case in cases]
    work = np.array([list(resizing_work(*case).values()) for case in cases]) / np.array(counts)[:, None]
    figures = {
        "compiler": subprocess.check_output(["arm-none-eabi-gcc", "-dumpversion"], text=True).strip(),
        "fitted weights": dict(
            zip(resizing_work(QVGA, USUAL), nnls(work, np.ones(len(cases)))[0], strict=True)
        ),
        "worst error of the shipped weights": max(
            abs(resizing_instructions(*case) / count - 1) for case, count in zip(cases, counts, strict=True)
        ),
        "240x320 to 96x96": {kind: counted(QVGA, USUAL, kind=kind) for kind in FORMATS}
        | {
            flags: counted(QVGA, USUAL, flags) for flags in ("-mcpu=cortex-m4 -Os", "-mcpu=cortex-m0plus -O2")
        },
    }
    write_result("frame-cost", torch.device("cpu"), figures)


if __name__ == "__main__":
    main()
