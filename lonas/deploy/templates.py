"""The templates of the C header and the example projects."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from lonas.deploy.output_files import c_name


def rendered(template: str, stem: str, **values: object) -> str:
    """`name` and `NAME` begin the header's identifiers."""
    environment = Environment(
        loader=PackageLoader(__package__, "c"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(f"{template}.jinja").render(
        name=c_name(stem), NAME=c_name(stem).upper(), **values
    )
