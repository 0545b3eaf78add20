"""retrain, evaluate, predict and export."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lonas.cli import options
from lonas.cli.options import Flags, only, with_settings
from lonas.cli.terminal import computing, out, print_json
from lonas.data.reading import LABELLING
from lonas.errors import LonasError
from lonas.report.exports import export_at, export_record, export_summary
from lonas.report.predictions import predictions_csv, predictions_table
from lonas.report.training import evaluation_record, evaluation_summary, training_record, training_summary
from lonas.runs.trainings import finished_training


@with_settings(
    options.SEED,
    options.TRAINING,
    options.FEW_LABELS,
    options.FIELD,
    options.DATA,
    options.NETWORK,
    options.LIMITS,
    options.TARGET,
    options.DEVICE,
)
def retrain(
    flags: Flags,
    source: options.RunOrGenome = None,
    folder: Annotated[Path | None, Option("--out", metavar="DIR", help="Default: the run folder.")] = None,
    top: Annotated[int, Option(metavar="K", help="Race the run's K fittest, and train the winner.")] = 1,
    member: Annotated[
        int | None, Option(metavar="N", help="Train number N of those that `show` lists.")
    ] = None,
    baselines: Annotated[
        bool, Option("--baselines", help="Race the hand designs too, at the same budget.")
    ] = False,
    time: Annotated[
        str | None,
        Option("--time", metavar="TIME", help="Fill this time, like 30m, in the place of --epochs."),
    ] = None,
    as_json: options.AsJson = False,
    preset: options.Preset = None,
    config: options.Config = None,
) -> None:
    """Train a run's best, any genome, or a design such as resnet8. Run it again to carry on."""
    with computing(resumable=True):
        from lonas.training.retrain import retrain as run_retrain

        result = run_retrain(
            source,
            out=folder,
            top=top,
            member=member,
            baselines=baselines,
            time=time,
            preset=preset,
            config=config,
            **flags,
        )
        training = finished_training(result.model_path.parent)
        assert training and training.summary
        training.summary.heats = result.heats
        record = training_record(training) | {"model_path": str(result.model_path)}
        print_json(record) if as_json else out.print(training_summary(training))


@with_settings(only(options.DATA, "data_dir", "skip_damaged", *LABELLING), options.DEVICE)
def evaluate(
    flags: Flags,
    model: options.Model,
    as_json: options.AsJson = False,
    dataset: Annotated[str | None, Option(help="Default: the one that trained the model.")] = None,
) -> None:
    """Print a model's test accuracy, in all and for each class."""
    with computing():
        from lonas.deploy.evaluate import evaluate as run_evaluate

        result = run_evaluate(model, dataset, **flags)
        print_json(evaluation_record(result)) if as_json else out.print(evaluation_summary(result))


@with_settings(only(options.DATA, "skip_damaged"), options.DEVICE)
def predict(
    flags: Flags,
    model: options.Model,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Image files, or folders of them.")],
    top: Annotated[int, Option(metavar="K", help="Give the K likeliest labels of each.")] = 1,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, with one row for each image.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Label images."""
    with computing():
        from lonas.deploy.predicting import predict as run_predict

        if as_csv and as_json:
            raise LonasError("Give --csv or --json, not both.")
        predictions = run_predict(model, images, top, **flags)
        if as_json:
            print_json([each._asdict() for each in predictions])
        else:
            out.print(predictions_csv(predictions) if as_csv else predictions_table(predictions))


@with_settings(only(options.DATA, "data_dir"), options.TARGET, options.CLOCK)
def export(
    flags: Flags,
    model: options.Model,
    path: Annotated[
        Path | None,
        Option("--out", metavar="F.onnx|F.tflite", help="Default: ONNX or a fit's format, beside the model."),
    ] = None,
    int8: Annotated[
        bool | None,
        Option("--int8/--no-int8", help="Quantise it. Default: only if its fit did.", show_default=False),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace files that lonas did not write.")] = False,
    c_header: options.CHeader = False,
    example: options.Example = None,
    dataset: Annotated[
        str | None, Option(help="Where the model's images are now, if they have moved.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a model as ONNX or TFLite, and measure that file in its own runtime."""
    with computing():
        from lonas.deploy.exporting import export as run_export

        flags |= {"int8": int8, "c_header": c_header, "dataset": dataset, "force": force, "example": example}
        written = export_at(run_export(model, path, **flags))
        print_json(export_record(written)) if as_json else out.print(export_summary(written))
