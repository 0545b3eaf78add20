"""A project for an ESP32-S3 camera board, to start from."""

from pathlib import Path

from lonas.deploy.output_files import example_folder, example_header
from lonas.deploy.templates import rendered


def example_files(out: Path, kind: str, header: bytes) -> dict[Path, bytes]:
    """All but the header are the user's to edit, so those that are there already stay as they are."""
    folder = example_folder(out, kind)
    templates = {
        "arduino": {f"{folder.name}.ino": "example.cpp", "sketch.yaml": "sketch.yaml"},
        "esp-idf": {
            "CMakeLists.txt": "project.cmake",
            "sdkconfig.defaults": "sdkconfig.defaults",
            "main/CMakeLists.txt": "component.cmake",
            "main/idf_component.yml": "idf_component.yml",
            "main/main.cpp": "example.cpp",
        },
    }[kind]
    missing = {
        folder / name: template for name, template in templates.items() if not (folder / name).exists()
    }
    files = {path: rendered(template, out.stem).encode() for path, template in missing.items()}
    return files | {example_header(out, kind): header}
