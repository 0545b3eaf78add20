"""The shapes of int8 operators that kernels get wrong. They follow the dispatch of ESP-NN 1.2.3."""

from lonas.boards.operators import CONV, DEPTHWISE, Operator
from lonas.boards.scratch import ESP_WHOLE_INT8, ESP_WHOLE_INT16, esp_overhang, esp_unfolds


def by_esp32_s3(operator: Operator) -> str | None:
    """Return what goes wrong, if anything does."""
    if operator.name == DEPTHWISE:
        return _depthwise(operator)
    if operator.name != CONV or operator.groups > 1:
        return None
    before, after = operator.margins, operator.trailing_margins
    if esp_unfolds(operator):
        axes = zip(operator.source[1:], operator.kernel, before, strict=True)
        is_short = any(side < size and not margin for side, size, margin in axes)
        return "a window that is larger than its input reads past it" if is_short else None
    if any(before) and any(end > start for start, end in zip(before, after, strict=True)):
        return "padding at the bottom or right is dropped"
    return None


def _depthwise(operator: Operator) -> str | None:
    (channels, height, width), (top, left) = operator.source, operator.margins
    if channels % 8:
        return None
    if operator.kernel != (3, 3):
        as_int16 = 2 * channels * (operator.kernel[0] * operator.kernel[1] + height * width)
        has_padded_rows = top or operator.trailing_margins[0]
        return "rows of padding get a wrong value" if as_int16 > ESP_WHOLE_INT16 and has_padded_rows else None
    if channels % 16 or top == left == 1:
        return None
    below, beside = esp_overhang(operator)
    is_copied_whole = (below or beside) and (height + below) * (width + beside) * channels > ESP_WHOLE_INT8
    return "it writes past its scratch space" if top != left or is_copied_whole else None
