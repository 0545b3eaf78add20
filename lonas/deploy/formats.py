"""The formats by name. Each has a module with `convert`, `convert_to_time`, `quantise` and `Runner`."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from lonas.errors import missing_extra, unknown

# Each is also the name of its extra, and its files' suffix.
_LIBRARIES = {
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
    "tflite": ("ai_edge_litert", "ai_edge_quantizer"),
}
RUNTIMES = {"onnx": "ONNX Runtime", "tflite": "LiteRT"}


def format_of(path: Path) -> str | None:
    name = path.suffix.lower().removeprefix(".")
    return name if name in _LIBRARIES and not path.is_dir() else None


def require_format(name: str) -> None:
    if name not in _LIBRARIES:
        raise unknown("format", name, _LIBRARIES)
    if not all(map(find_spec, _LIBRARIES[name])):
        raise missing_extra(f"The {name} format", name)


def converter(name: str) -> ModuleType:
    require_format(name)
    return import_module(f"lonas.deploy.{name}")
