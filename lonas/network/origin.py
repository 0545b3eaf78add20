"""What a model records of its first weights. No torch."""

from pydantic import BaseModel, ConfigDict

LONGEST_NOTE = 200
DEFAULT_DONOR = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
EXAMPLE_TEACHER = "timm/vit_small_patch14_dinov2.lvd142m"


class Origin(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: str = "drawn"
    digest: str | None = None
    """Of weights that were trained before, and are fine-tuned now. Random ones have none."""
    name: str | None = None
    licence: str | None = None
    before: "Origin | None" = None
    """Where those weights came from in their turn."""

    @property
    def donor(self) -> str | None:
        """The pretrained model behind it, however far back, with its licence."""
        if self.kind == "donor":
            return f"{self.name} ({self.licence})"[:LONGEST_NOTE]
        return self.before.donor if self.before else None

    @property
    def is_pretrained(self) -> bool:
        return self.donor is not None
