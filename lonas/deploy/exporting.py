"""From a saved model to a file for a device, measured in its own runtime."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from lonas.boards.arena import arena_bytes
from lonas.boards.instructions import instructions
from lonas.boards.operators import CONV
from lonas.boards.targets import KERNELS, mishandled_layers, target_for_an_example, targets_of
from lonas.data.dataset import ImageData
from lonas.data.dedup.seen_images import SeenImages
from lonas.data.names import BUILTIN, data_folder
from lonas.data.readers.builtin import needs_download
from lonas.data.splits import with_validation_joined
from lonas.deploy.c_header import c_header as header_text
from lonas.deploy.evaluate import unseen
from lonas.deploy.examples import example_files
from lonas.deploy.exported import InRuntime, exported_bytes
from lonas.deploy.formats import converter, format_of, require_format
from lonas.deploy.lowering import Lowering
from lonas.deploy.output_files import HEADER, LABELS, examples_of, files_of, labels_text, require_room
from lonas.deploy.quantising import int8_bytes
from lonas.errors import LonasError
from lonas.loading import quietly_read, recognised
from lonas.model.assessment import assessed
from lonas.model.evaluation import measured
from lonas.model.file import read_model
from lonas.model.thresholds import fitted_thresholds, hashes_of, held_out_logits
from lonas.model.training_data import data_settings_of, trained_on
from lonas.runs.evaluation import Evaluation
from lonas.runs.export_record import About, ExportRecord, digest_of, record_path
from lonas.runs.model_card import MODEL_FILE, ModelCard
from lonas.runs.plan import FitPlan
from lonas.runs.run import PLAN_FILE
from lonas.runs.summary import SUMMARY_FILE, TrainingSummary
from lonas.runs.thresholds import Thresholds
from lonas.settings.fields import Settings
from lonas.settings.fit import FitOptions
from lonas.storage.files import write_together
from lonas.storage.tensor_files import stated_checksum
from lonas.validation import validated, without_none

logger = logging.getLogger(__name__)

NOTABLE_LOSS = 1.0
CPU = torch.device("cpu")


def _as_fitted(
    saved: Path, out: Path | None, int8: bool | None, c_header: bool, has_target: bool
) -> tuple[Path, bool]:
    """Return the file and whether it is int8. A fit's model keeps the fit's format, unless told."""
    plan_file = saved.with_name(PLAN_FILE)
    request = FitPlan.read(plan_file).request if saved.name == MODEL_FILE and plan_file.exists() else None
    fitted = request and request.settings.format
    out = out or saved.with_suffix(".tflite" if c_header or has_target else f".{fitted or 'onnx'}")
    was_int8 = bool(request and format_of(out) == fitted and request.options.int8)
    return out, (has_target or was_int8) if int8 is None else int8


def export(
    model: str | Path,
    out: str | Path | None = None,
    *,
    int8: bool | None = None,
    c_header: bool = False,
    dataset: str | Path | None = None,
    data_dir: str | Path | None = None,
    force: bool = False,
    target: str | None = None,
    clock: float | None = None,
    example: str | None = None,
) -> Path:
    """Write a model as .onnx or .tflite, by default beside it, once its runtime has agreed with PyTorch.

    `dataset` says where the model's images are now: they calibrate `int8`, and measure the file. A fit's
    model keeps the fit's format unless told. `force` replaces files that lonas did not write. `target` and
    `clock` say which board it is for, and default to those of the model's search. `example`, "arduino" or
    "esp-idf", also writes a project for an ESP32-S3 camera board.
    """
    model, out = Path(model), Path(out) if out else None
    if example := example and validated(FitOptions, {"example": example}).example:
        target, c_header = target_for_an_example(target), True
    asked = validated(Settings, without_none(target=target, clock=clock))
    out, int8 = _as_fitted(model / MODEL_FILE if model.is_dir() else model, out, int8, c_header, bool(target))
    if not (format_name := format_of(out)):
        raise LonasError(f"--out must end in .onnx or .tflite, and {out} does not.")
    if c_header and format_name != "tflite":
        raise LonasError("--c-header is for TFLite Micro, so --out must end in .tflite.")
    if target and format_name != "tflite":
        raise LonasError("--target is for TFLite Micro, so --out must end in .tflite.")
    require_format(format_name)
    classifier, card = read_model(model)
    if example and not int8:
        raise LonasError("--example needs an int8 file.")
    require_room(
        out, files_of(out, c_header, example), card.classes, "Give another --out, or add --force.", force
    )
    try:
        data = _data_of(model, card, classifier.seen_images, dataset, data_dir)
    except LonasError as error:
        if dataset or int8:
            raise LonasError(
                f"{error} Export reads the model's images: say where they are with --dataset."
            ) from None
        logger.warning("The exported file's accuracy is not measured. %s", error)
        data = None
    write_export(model, out, data, int8, c_header, asked.target, asked.clock, example=example)
    return out


def _data_of(
    model: Path,
    card: ModelCard,
    seen_images: SeenImages,
    dataset: str | Path | None,
    data_dir: str | Path | None,
) -> ImageData:
    settings = data_settings_of(card, dataset, data_dir)
    if not dataset and needs_download(settings.dataset, data_folder(settings.data_dir)):
        raise LonasError(f"{settings.dataset} is not on this machine.")
    folder = model if model.is_dir() else model.parent
    if own := recognised(settings, card.reading, [card.data_fingerprint], seen_images.inherited, folder):
        return own
    data = quietly_read(settings, card.reading, seen_images.inherited)
    if data.classes != card.classes:
        raise LonasError(f"{settings.dataset} does not have the model's classes.")
    if settings.dataset in BUILTIN:
        return data
    return replace(data, test=unseen(data.test, trained_on(card, seen_images)))


def about_of(card: ModelCard) -> About:
    return About(**card.model_dump(include=set(About.model_fields)), donor=card.origin and card.origin.donor)


def _temperature_of(model: Path, record: ExportRecord) -> float | None:
    path = (model if model.is_dir() else model.parent) / SUMMARY_FILE
    with suppress(LonasError):  # A model's file may travel alone.
        summary = TrainingSummary.read(path)
        if summary.calibration and summary.model_checksum == record.model_checksum:
            return summary.calibration.temperature
    return None


def _with_its_held_out(data: ImageData, card: ModelCard) -> ImageData:
    """The images that set the thresholds leave the training split, so that int8 learns nothing of them."""
    if not (wanted := set(card.held_out)):
        return data
    for split in filter(None, (data.validation, with_validation_joined(data).train)):
        held_out = split.subset(torch.tensor([each in wanted for each in hashes_of(split)]))
        if {*hashes_of(held_out)} == wanted:
            return replace(
                data, train=data.train.subset(~torch.isin(data.train.rows, held_out.rows)), held_out=held_out
            )
    return data


def _thresholds_of_file(format_name: str, content: bytes, card: ModelCard, data: ImageData) -> Thresholds:
    own, recall = card.thresholds, card.thresholds.recall
    if not data.held_out:
        if card.held_out:
            logger.warning(
                "Some held-out images are missing, so the file keeps the float model's thresholds."
            )
        return own
    logits = held_out_logits(
        InRuntime(format_name, content), data.held_out, "camera" in card.augmentations, CPU
    )
    return fitted_thresholds(
        logits, data.held_out.labels, own.known is not None, (recall.label, recall.target) if recall else None
    )


def write_export(
    model: Path,
    out: Path,
    data: ImageData | None,
    int8: bool,
    c_header: bool,
    target: str | None = None,
    megahertz: float | None = None,
    tested: Evaluation | None = None,
    example: str | None = None,
) -> ExportRecord:
    """`tested` is how the model does on the data's test images, if that is known."""
    (classifier, card), format_name = read_model(model), str(format_of(out))
    classifier.target = target or card.network.target
    operators = Lowering(classifier).operators if format_name == "tflite" else []
    faults = mishandled_layers(operators) if int8 else {}
    for each in targets_of(classifier.target):
        if each.name in faults:
            raise LonasError(f"The kernels of {each.name} get this network wrong: {faults[each.name]}.")
    if int8 and data:
        data = _with_its_held_out(data, card)
        content, difference = int8_bytes(classifier, about_of(card), format_name, data, card.augmentations)
        card = card.model_copy(update={"thresholds": _thresholds_of_file(format_name, content, card, data)})
        content = converter(format_name).with_about(content, about_of(card))
    else:
        content, difference = exported_bytes(classifier, about_of(card), format_name, None)
    record = ExportRecord(
        file=out.name,
        sha256=digest_of(content),
        card=card,
        int8=int8,
        flash=len(content),
        difference=difference,
        model_checksum=stated_checksum(model / MODEL_FILE if model.is_dir() else model, ModelCard),
    )
    record.trained_on, companions = classifier.seen_images.packed(), {}
    if data and data.test:
        exact, quick = (InRuntime(format_name, content, as_on_a_board) for as_on_a_board in (True, False))
        exact.thresholds = quick.thresholds = card.thresholds
        record.assessment = assessed(exact, data, CPU, _temperature_of(model, record), quick)
        plain, exported = tested or measured(classifier, data.classes, data.test, CPU), record.assessment.test
        record.test_accuracy, record.test_interval, record.test_images = (
            plain.accuracy,
            plain.interval,
            plain.images,
        )
        record.exported_accuracy, record.exported_interval = exported.accuracy, exported.interval
        if (loss := record.test_accuracy - record.exported_accuracy) > NOTABLE_LOSS:
            logger.warning("The exported file is %.1f points less accurate than the model.", loss)
    if format_name == "tflite":
        record.target = classifier.target
        record.operators = sorted({each.name for each in operators})
        record.arenas = {name: arena_bytes(operators, name, int8) for name in KERNELS}
        record.ram = max(record.arenas[each.name] for each in targets_of(record.target))
        if int8:
            record.instructions, record.megahertz = (
                instructions(operators),
                megahertz or card.network.megahertz,
            )
        if any(each.name == CONV and each.groups > 1 for each in operators):
            logger.warning("This network has grouped convolutions, which some boards' kernels refuse.")
        companions[LABELS] = labels_text(card.classes)
    if out.with_suffix(HEADER) in files_of(out, c_header):
        companions[HEADER] = header_text(out.stem, content, record, faults).encode()
    record.companions = {suffix: digest_of(each) for suffix, each in companions.items()}
    others = {out.with_suffix(suffix): each for suffix, each in companions.items()}
    record.examples = examples_of(out, example) if HEADER in companions else []
    for kind in record.examples:
        others |= example_files(out, kind, companions[HEADER])
    write_together({out: content, **others, record_path(out): record.dumps().encode()})
    return record
