"""What a model records of its first weights. No torch."""

from pydantic import BaseModel, ConfigDict


class Origin(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: str = "drawn"
    digest: str | None = None
    """Of inherited weights, which are then fine-tuned. Drawn ones have none."""
    name: str | None = None
    licence: str | None = None
    before: "Origin | None" = None
    """Where those weights came from in their turn."""
