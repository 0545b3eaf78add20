"""Decides every value of a training, from the user's settings, the data and where the weights come from."""

import math
from dataclasses import replace

from lonas.data.augment.kinds import KINDS, ZOOM
from lonas.data.dataset import ImageData
from lonas.network.origin import Origin
from lonas.runs.job import TrainingJob
from lonas.settings.recipe import AUTO, BY_MUON, INHERITED, MOST_EPOCHS, RECIPES, Recipe, TrainingSettings

# `fast` overfits on longer schedules, unless the images are too small to augment.
FEWEST_LONG_EPOCHS, SMALLEST_AUGMENTED_SIDE = 60, 32
# A smaller network cannot fit its images, and TrivialAugment only holds it back.
FEWEST_LONG_PARAMS_PER_IMAGE = 2
# Zooming needs images with this many times the side that the network takes.
FEWEST_ZOOMED_EPOCHS, SPARE_DETAIL = 30, 1.4
# On a shorter schedule, TrivialAugment on top of the zoom loses accuracy.
FEWEST_AUGMENTED_EPOCHS = {"photos": 80, INHERITED: 30}
QUICK_SHARE_OF_EPOCHS, FEWEST_QUICK_EPOCHS = 0.1, 20
# The default epochs of `fast` are this over the square root of the number of images: 15 for CIFAR.
FAST_EPOCHS_SCALE, FEWEST_FAST_EPOCHS = 3_300, 10
FEWEST_STEPS_PER_EPOCH, FEWEST_MUON_STEPS_PER_EPOCH, SMALLEST_BATCH = 16, 32, 8
# Pretrained weights need few steps, and larger batches use the cores far better.
PRETRAINED_BATCH, FEWEST_PRETRAINED_STEPS_PER_EPOCH = 24, 6
FINE_TUNING_RATE = 0.25
# A larger sub-network has lost less by pruning, so its rates fall with its size above this.
MOST_PARAMS_AT_FULL_RATE = 150_000
# Up to this size it gains by distillation from the donor, and with TrivialAugment it takes the full rates.
MOST_STUDENT_PARAMS = 600_000
# A smaller one has little room for the donor's features. It imitates them less, and moves further.
FEWEST_PARAMS_TO_IMITATE_FULLY, LEAST_SHARE_OF_IMITATION = 120_000, 0.25


def choose_recipe(settings: TrainingSettings, data: ImageData, origin: Origin, params: int) -> Recipe:
    if settings.recipe == AUTO:
        settings = settings.model_copy(update=_automatic(settings, data, origin, params))
    recipe = _augmenting(named_recipe(settings, data.epochs, len(data.train)), data)
    if is_distilled := origin.is_pretrained and recipe.name == INHERITED:
        imitates = params <= MOST_STUDENT_PARAMS
        echoes = imitates and data.is_for_the_field and recipe.epochs > 1
        recipe = recipe.model_copy(update={"imitates_donor": imitates, "echo": echoes})
    if not origin.digest or settings.learning_rate:
        return recipe
    if is_distilled and data.is_for_the_field and params < FEWEST_PARAMS_TO_IMITATE_FULLY:
        share = max(LEAST_SHARE_OF_IMITATION, params / FEWEST_PARAMS_TO_IMITATE_FULLY)
        recipe = recipe.model_copy(update={"imitation_weight": share * recipe.imitation_weight})
        return _for_fine_tuning(recipe, math.sqrt(share))
    most = MOST_STUDENT_PARAMS if recipe.trivial_augment else MOST_PARAMS_AT_FULL_RATE
    return _for_fine_tuning(recipe, max(1, params / most) if is_distilled or not origin.before else 1)


def _augmenting(recipe: Recipe, data: ImageData) -> Recipe:
    """With the augmentations that the user named, or else its own, less those that change the labels."""
    if (named := data.named_augmentations) is None:
        own = recipe.augmentations + ["camera"] * (data.is_for_the_field and recipe.name in BY_MUON)
        kinds = {*own} - {*(data.harmful_augmentations or ())}
        if "camera" in kinds and recipe.name == INHERITED:
            kinds -= {"colour"}  # On top of the camera's tints, these cost points.
    else:
        kinds = {*named}
    is_trivial = bool(kinds & {"turn", "colour"})
    changes = {
        "zoom": (ZOOM if named else recipe.zoom) if "zoom" in kinds else 0.0,
        "trivial_augment": is_trivial,
        "trivial_without": tuple(kind for kind in KINDS[1:4] if is_trivial and kind not in kinds),
        "camera": "camera" in kinds,
    }
    nothing = {"shift": 0.0, "cutout": False, "mix": False} if named == () else {}
    return recipe.model_copy(update=changes | nothing)


def recipe_with_unlabelled(
    settings: TrainingSettings, data: ImageData, origin: Origin, params: int
) -> Recipe:
    """What the labelled images would get in as many steps. More images must not turn augmentation off."""
    recipe, train = choose_recipe(settings, data, origin, params), data.train
    if train.guessed is None:
        return recipe
    labelled = replace(data, train=train.subset(~train.guessed))
    passes = min(MOST_EPOCHS, round(recipe.epochs * len(train) / len(labelled.train)))
    alone = choose_recipe(settings.model_copy(update={"epochs": passes}), labelled, origin, params)
    return alone.model_copy(update={"epochs": recipe.epochs})


def rung_recipe(job: TrainingJob, settings: TrainingSettings, epochs: int, images: int) -> Recipe:
    """A whole short schedule in the job's place: accuracy in the middle of a long one is mostly noise."""
    if job.recipe.name == INHERITED:  # Pretrained weights do badly on the small images of `fast`.
        return job.recipe.model_copy(update={"epochs": epochs, "trivial_augment": False, "outliers": 0.0})
    changes = {"recipe": "fast" if settings.recipe in BY_MUON else "quick", "epochs": epochs}
    recipe = named_recipe(settings.model_copy(update=changes), epochs, images)
    return _for_fine_tuning(recipe) if job.init else recipe


def fast_recipe(data: ImageData) -> Recipe:
    return named_recipe(TrainingSettings(recipe="fast"), data.epochs, len(data.train))


def named_recipe(settings: TrainingSettings, usual_epochs: int, images: int) -> Recipe:
    """Any recipe but `auto`, with the user's changes. A small set gets smaller batches."""
    name = settings.recipe
    default_epochs = {
        "quick": max(FEWEST_QUICK_EPOCHS, round(QUICK_SHARE_OF_EPOCHS * usual_epochs)),
        "fast": min(usual_epochs, max(FEWEST_FAST_EPOCHS, round(FAST_EPOCHS_SCALE / math.sqrt(images)))),
    }
    recipe = Recipe(
        name=name, epochs=settings.epochs or default_epochs.get(name, usual_epochs), **RECIPES[name]
    )
    fewest_steps = FEWEST_MUON_STEPS_PER_EPOCH if name in BY_MUON else FEWEST_STEPS_PER_EPOCH
    batch_size = min(recipe.batch_size, max(SMALLEST_BATCH, images // fewest_steps))
    if name == INHERITED:
        batch_size = max(batch_size, min(PRETRAINED_BATCH, images // FEWEST_PRETRAINED_STEPS_PER_EPOCH))
    usual_rate = recipe.learning_rate * batch_size / recipe.batch_size
    rate = settings.learning_rate or usual_rate
    changes = {
        "batch_size": settings.train_batch_size or batch_size,
        "learning_rate": rate,
        "muon_rate": recipe.muon_rate * (rate / usual_rate),
        "weight_decay": recipe.weight_decay if settings.weight_decay is None else settings.weight_decay,
        "balance": settings.balance,
    }
    if name in FEWEST_AUGMENTED_EPOCHS:
        changes["trivial_augment"] = recipe.epochs >= FEWEST_AUGMENTED_EPOCHS[name]
    return recipe.model_copy(update=changes)


def _automatic(settings: TrainingSettings, data: ImageData, origin: Origin, params: int) -> dict[str, object]:
    if origin.is_pretrained:
        return {"recipe": INHERITED}
    if origin.digest and not settings.epochs:  # An earlier model needs only a short schedule.
        return {"recipe": "fast"}
    epochs, size = settings.epochs or data.epochs, data.image_size
    has_detail = all(own >= SPARE_DETAIL * side for own, side in zip(data.native_size, size, strict=True))
    overfits = epochs >= FEWEST_LONG_EPOCHS and params >= FEWEST_LONG_PARAMS_PER_IMAGE * len(data.train)
    name = "photos" if epochs >= FEWEST_ZOOMED_EPOCHS and has_detail else "long" if overfits else "fast"
    return {"recipe": name if min(size) >= SMALLEST_AUGMENTED_SIDE else "fast", "epochs": epochs}


def _for_fine_tuning(recipe: Recipe, divisor: float = 1) -> Recipe:
    share = FINE_TUNING_RATE / divisor
    rates = {name: getattr(recipe, name) * share for name in ("learning_rate", "muon_rate")}
    return recipe.model_copy(update=rates)
