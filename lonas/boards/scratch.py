"""The bytes that int8 kernels borrow while an operator runs.

They follow the sizing functions of CMSIS-NN 99f736a and ESP-NN 1.2.3, as TFLite Micro 90b983c and
esp-tflite-micro 99f49e1 call them.
"""

from lonas.boards.operators import AVERAGE_POOL, CONV, DEPTHWISE, LINEAR, Operator

HELIUM_CHANNEL_BLOCK = 124
# Above these sizes, ESP-NN's depthwise kernels copy their input a few rows at a time.
ESP_WHOLE_INT8, ESP_WHOLE_INT16 = 40 * 1024, 48 * 1024


def rounded_up(size: int, multiple: int = 16) -> int:
    return size + -size % multiple


def _unfolds(operator: Operator) -> bool:
    return operator.name == CONV and (operator.kernel != (1, 1) or operator.groups > 1)


def _taps(operator: Operator) -> int:
    return operator.kernel[0] * operator.kernel[1]


def of_arm_dsp(operator: Operator) -> int:
    """Two unfolded windows as int16. Depthwise 3×3 kernels need none."""
    channels = operator.source.channels
    if _unfolds(operator):
        return 4 * rounded_up(_taps(operator) * channels, 4)
    if operator.name == DEPTHWISE and operator.kernel != (3, 3):
        return 2 * _taps(operator) * channels
    return 4 * channels * (operator.name == AVERAGE_POOL)


def of_helium(operator: Operator) -> int:
    """Four unfolded windows as int8."""
    if _unfolds(operator):
        return 4 * rounded_up(_taps(operator) * operator.source.channels)
    if operator.name == DEPTHWISE:
        return 4 * HELIUM_CHANNEL_BLOCK * _taps(operator)
    return kept_by_helium(operator)


def kept_by_helium(operator: Operator) -> int:
    """A build for size borrows a linear layer's sums, and one for speed, the default, keeps them."""
    return 4 * operator.result.channels * (operator.name == LINEAR)


def of_esp32_s3(operator: Operator) -> int:
    if operator.name == CONV:
        return _esp_convolution(operator) + 64
    return _esp_depthwise(operator) if operator.name == DEPTHWISE else 0


def esp_overhang(operator: Operator) -> tuple[int, int]:
    """How far ESP-NN takes the windows to pass the bottom and the right edge."""
    axes = zip(operator.source[1:], operator.result[1:], operator.kernel, operator.stride, strict=True)
    below, beside = (outputs * step + size - 1 - side for side, outputs, size, step in axes)
    return below, beside


def esp_unfolds(operator: Operator) -> bool:
    """A stem with so few channels is unfolded one window at a time."""
    return operator.kernel[1] * operator.source.channels < 16 <= _taps(operator) * operator.source.channels


def _esp_convolution(operator: Operator) -> int:
    (channels, height, width), outputs = operator.source, operator.result.channels
    if operator.kernel == operator.stride == (1, 1):
        wide, pixels = rounded_up(channels, 8), height * width
        return wide * (outputs + pixels * (wide != channels) + 16 * (pixels >= 8))
    row, window = operator.kernel[1] * channels, _taps(operator) * channels
    if esp_unfolds(operator):
        return 4 * outputs + (outputs + 1) * rounded_up(window) + 32
    weights = _taps(operator) * rounded_up(channels) + operator.kernel[0] * rounded_up(row)
    (top, left), (below, beside) = operator.margins, (max(0, each) for each in esp_overhang(operator))
    copies = ((2 * top, 2 * left), (below, beside))
    pixels = sum((height + rows) * (width + columns) for rows, columns in copies if rows or columns)
    return (weights + 4) * outputs + pixels * channels


def _esp_depthwise(operator: Operator) -> int:
    (channels, height, width), taps = operator.source, _taps(operator)
    if channels < 4:
        return 32
    if channels % 8:  # Weights and input as int16, the output, and three vectors of int32.
        wide = rounded_up(channels, 8)
        return wide * (2 * taps + 2 * height * width + 12) + rounded_up(wide * operator.result.pixels) + 16
    as_int16 = 2 * channels * (taps + height * width)
    if operator.kernel != (3, 3):
        in_rows = 2 * channels * (taps + operator.kernel[0] * width)
        return 32 + (as_int16 if as_int16 <= ESP_WHOLE_INT16 else in_rows)
    if channels == 8:
        return as_int16 + 32
    (top, left), (below, beside) = operator.margins, esp_overhang(operator)
    if channels % 16:
        padded = (height + 2 * top + max(0, below)) * (width + 2 * left + max(0, beside))
        return rounded_up(channels) * (taps + padded + operator.result.pixels) + 64
    rows, columns = (2 * top, 2 * left) if top or left else (below, beside)
    padded = (height + rows) * (width + columns) if rows or columns else 0
    return channels * (taps + (padded if padded * channels <= ESP_WHOLE_INT8 else 3 * (width + columns))) + 16
