"""What `ntk-prior` makes of a pruned network, and what a search and a training take from the donor."""

import math
from dataclasses import replace

import pytest
import torch

import lonas
from lonas.data.sources import load_data
from lonas.fitness.prior import kernel_gain, prior_features, shipped_prior
from lonas.loading import examples_for_scoring
from lonas.spaces.pretrained.space import PretrainedSpace
from lonas.spaces.pretrained.whole import DonorNetwork
from lonas.spaces.spec import NetworkSpec
from tests.pretrained.support import CUT, SMALL
from tests.support import state_of, stop_at

WIDER = CUT.replace("inv16", "inv32")


def space_for(donor, classes=10, side=64):
    return PretrainedSpace(NetworkSpec(3, (side, side), classes, donor=str(donor)))


def odds(space, genome, images=20_000):
    return shipped_prior().log_odds(space.name, prior_features(space, genome, images))


def test_a_layer_on_a_small_map_adds_less_depth(donor):
    # The six spatial layers read maps with sides of 1, 1/2, 1/4, 1/8, 1/8 and 1/16 of the image's.
    depths = [prior_features(space_for(donor, side=side), CUT, None)["effective_depth"] for side in (96, 48)]
    assert depths == pytest.approx([math.log(6), math.log(5 + 9 / 36)])


def test_the_whole_donor_keeps_all_its_width_evenly(donor):
    space = space_for(donor)
    assert space.pruning_features(space.whole()) == {"kept_width": 0, "unevenness": 0, "separable": 0}
    assert space.pruning_features(CUT.replace("3.conv", "3.sep"))["separable"] == 1


def test_width_and_the_kernel_count_for_more_among_more_classes_up_to_the_tables(donor):
    spaces = [space_for(donor, classes) for classes in (2, 5, 20, 42, 500)]
    widths = [prior_features(each, CUT, None)["width_by_classes"] for each in spaces]
    assert widths[0] == widths[1] > widths[2] > widths[3] == widths[4]
    assert odds(spaces[2], WIDER) - odds(spaces[2], CUT) > odds(spaces[1], WIDER) - odds(spaces[1], CUT) > 0
    assert kernel_gain(spaces[2], 0.5) == pytest.approx(math.log(20) / 2)


def test_a_shorter_training_is_always_worse_and_a_very_long_one_no_better(donor):
    found = [odds(space_for(donor), CUT, images) for images in (10, 100, 20_000, 1e7, None)]
    assert found[0] < found[1] < found[2] < found[3] == found[4]


def test_a_stopped_search_keeps_the_prior_that_it_began_with(donor, photos, monkeypatch):
    settings = SMALL | {"dataset": photos, "donor": donor, "fitness": "ntk-prior", "max_params": "20k"}
    whole = lonas.search(out="whole", **settings)
    with stop_at("Search", 3), pytest.raises(KeyboardInterrupt):
        lonas.search(out="stopped", **settings)
    monkeypatch.setattr(shipped_prior(), "kernel_weight", 100)
    assert lonas.resume("stopped").best.genome == whole.best.genome
    assert state_of("stopped") == state_of("whole")


def test_a_genome_is_scored_after_pruning_on_small_images_without_labels(photos):
    data = load_data(str(photos))
    large = torch.nn.functional.interpolate(data.train.pixels, scale_factor=(2, 4))
    examples = examples_for_scoring(replace(data, train=replace(data.train, pixels=large)), 0, True)
    assert examples.pixels.shape == (24, 3, 32, 64) and examples.labels is None


@pytest.mark.parametrize(("side", "seen"), [(40, 100), (64, 128), (120, 160)])
def test_the_donor_teaches_on_enlarged_images(donor, photos, monkeypatch, side, seen):
    sides, forward = [], DonorNetwork.forward
    monkeypatch.setattr(DonorNetwork, "forward", lambda own, x: sides.append(x.shape[2]) or forward(own, x))
    lonas.retrain(CUT, 1, "run", dataset=photos, donor=donor, image_size=side)
    assert sides[-1] == seen
