"""retrain, evaluate, predict and export."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lonas.cli import options
from lonas.cli.terminal import computing, out, print_json
from lonas.report.tables import table
from lonas.report.training import evaluation_summary, heat_table
from lonas.store.run import latest_run, quoted


def retrain(
    source: options.RunOrGenome = None,
    epochs: Annotated[int | None, Option(help="Default: what suits the recipe and the data.")] = None,
    folder: Annotated[Path | None, Option("--out", metavar="DIR", help="Default: the run folder.")] = None,
    recipe: Annotated[str | None, Option(help="standard (default), fast, quick or strong.")] = None,
    top: Annotated[int, Option(metavar="K", help="Race the run's K fittest, and train the winner.")] = 1,
    member: Annotated[
        int | None, Option(metavar="N", help="Train number N of those that `show` lists.")
    ] = None,
    batch_size: Annotated[
        int | None, Option("--train-batch-size", "--batch-size", help="Default: the recipe's.")
    ] = None,
    weight_decay: Annotated[float | None, Option(help="Default: the recipe's.")] = None,
    balance: Annotated[
        bool | None, Option("--balance/--no-balance", help="Draw every class equally often.")
    ] = None,
    validation: Annotated[
        str | None, Option(metavar="SHARE", help="Validate on this share, like 0.1.")
    ] = None,
    learning_rate: Annotated[float | None, Option(help="Default: the recipe's.")] = None,
    compiled: Annotated[
        bool | None, Option("--compile/--no-compile", help="torch.compile. Default: for long schedules.")
    ] = None,
    seed: options.Seed = None,
    preset: options.Preset = None,
    config: options.Config = None,
    dataset: options.Dataset = None,
    data_dir: options.DataDir = None,
    image_size: options.ImageSize = None,
    flips: options.Flips = None,
    skip_damaged: options.SkipDamaged = None,
    downsample: options.Downsample = None,
    device: options.Device = None,
) -> None:
    """Train a run's best genome, or any genome, and save the model. Run it again to carry on."""
    flags = options.settings_among(locals())
    with computing(resumable=True):
        from lonas.api.retrain import retrain as run_retrain

        result = run_retrain(
            source or latest_run(),
            epochs,
            folder,
            recipe=recipe,
            top=top,
            member=member,
            learning_rate=learning_rate,
            compile=compiled,
            weight_decay=weight_decay,
            balance=balance,
            validation=validation,
            preset=preset,
            config=config,
            **flags,
        )
        if result.heats:
            out.print(heat_table(result.heats))
        out.print(f"Trained {result.genome} for {result.epochs} epochs.")
        out.print(f"Test accuracy: {result.test_accuracy:.2f}% (balanced: {result.balanced_accuracy:.2f}%)")
        out.print(f"Saved {result.model_path}")
        out.print(f"Next: lonas evaluate {quoted(result.model_path)}")


def evaluate(
    model: options.Model,
    as_json: options.AsJson = False,
    dataset: Annotated[str | None, Option(help="Default: the one that trained the model.")] = None,
    data_dir: options.DataDir = None,
    skip_damaged: options.SkipDamaged = None,
    device: options.Device = None,
) -> None:
    """Print a model's test accuracy, in all and for each class."""
    flags = options.settings_among(locals())
    with computing():
        from lonas.api.evaluate import evaluate as run_evaluate

        result = run_evaluate(model, **flags)
        if as_json:
            totals = {"accuracy": result.accuracy, "balanced_accuracy": result.balanced_accuracy}
            print_json(
                {**totals, "images": result.images, "classes": [each._asdict() for each in result.per_class]}
            )
        else:
            out.print(evaluation_summary(result))


def predict(
    model: options.Model,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Image files, or folders of them.")],
    as_json: options.AsJson = False,
    skip_damaged: options.SkipDamaged = None,
    device: options.Device = None,
) -> None:
    """Label images."""
    with computing():
        from lonas.hardware import choose_device
        from lonas.training.predict import predict as run_predict

        predictions = run_predict(model, images, choose_device(device or "auto"), bool(skip_damaged))
        if as_json:
            print_json([each._asdict() for each in predictions])
        else:
            rows = [[each.label, f"{each.probability:.3f}", each.file] for each in predictions]
            out.print(table(["label", "probability", "file"], rows))


def export(
    model: options.Model,
    path: Annotated[Path | None, Option("--out", metavar="F.onnx", help="Default: beside the model.")] = None,
) -> None:
    """Write a model as ONNX, once ONNX Runtime has agreed with PyTorch."""
    with computing():
        from lonas.training.export import export_onnx

        path = path or (model / "model.onnx" if model.is_dir() else model.with_suffix(".onnx"))
        difference = export_onnx(model, path)
        out.print(f"Saved {path}. In ONNX Runtime its logits are within {difference:.1g} of PyTorch's.")
