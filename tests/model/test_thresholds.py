"""Thresholds from held-out logits, against what new images then get."""

import pytest
import torch

from lonas.model.decision import decide
from lonas.model.thresholds import fitted_thresholds, images_needed
from lonas.settings.recipe import parse_recall


def logits_of(labels, generator, lead=2.0):
    return 4 + lead * torch.eye(3)[labels] + torch.randn(len(labels), 3, generator=generator)


def test_new_images_get_the_recall_and_are_kept_as_often_as_promised():
    generator, held, new = torch.Generator().manual_seed(0), torch.arange(57) % 3, torch.arange(3_000) % 3
    recalls, kept = [], []
    for _ in range(200):
        thresholds = fitted_thresholds(logits_of(held, generator)[None], held, True, (1, 95))
        answers = decide(logits_of(new, generator), 1, thresholds)
        recalls.append((answers.labels[new == 1] == 1).float().mean())
        kept.append(answers.known.float().mean())
    assert torch.stack(recalls).mean() == pytest.approx(0.95, abs=0.01)
    assert torch.stack(kept).median() == pytest.approx(0.95, abs=0.01)


def test_recall_is_given_up_only_to_spare_false_alarms():
    generator, labels = torch.Generator().manual_seed(0), torch.arange(300) % 3
    easy, hard = (logits_of(labels, generator, lead)[None] for lead in (20, 2))
    assert fitted_thresholds(easy, labels, False, (0, 80)).recall.margin == 0
    assert fitted_thresholds(hard, labels, False, (0, 50)).recall.margin > 0


def test_one_odd_photo_does_not_switch_rejection_off_and_a_few_photos_do_not_tighten_it():
    logits = logits_of(labels := torch.arange(21) % 3, torch.Generator().manual_seed(0))
    assert fitted_thresholds(logits[None, :4], labels[:4], True, None).known == pytest.approx(0, abs=0.01)
    logits[0] = -30
    assert fitted_thresholds(logits[None], labels, True, None).known == pytest.approx(0, abs=0.01)


def test_a_recall_needs_enough_images_and_is_read_as_people_type_it():
    assert [images_needed(each) for each in (50, 90, 95, 99, 99.9)] == [1, 9, 19, 99, 999]
    for typed in "a=b=97.5%", " a=b = 97,5 %", "a=b=0.975", "a=b=97.5":
        assert parse_recall(typed) == ("a=b", pytest.approx(97.5))
    for typed in "95%", "a=", "a=100%", "a=1", "a=0", "a=nan", "a=-5%":
        with pytest.raises(ValueError, match="recall"):
            parse_recall(typed)
