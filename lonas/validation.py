"""Checks what a user gave against a model, with errors in the user's terms."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from lonas.errors import LonasError

Model = TypeVar("Model", bound=BaseModel)
Positive = Annotated[int, Field(ge=1)]
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def validated(model: type[Model], values: Mapping[str, Any]) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        name = next((part for part in first["loc"] if part in values), next(iter(first["loc"]), None))
        if name is not None:
            typed = str(values.get(str(name)))[:60]
            raise LonasError(
                f"Bad value for {name} ({typed}): {cause if cause.endswith(('.', '?')) else cause + '.'}"
            ) from None
        is_whole = isinstance(first.get("ctx", {}).get("error"), LonasError)
        raise LonasError(cause if is_whole else f"Bad settings: {cause}") from None


def without_none(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
