"""Knowledge distillation: a network learns a teacher's class probabilities and last feature map.

A pruned network's donor is a teacher that is cheap enough to run on every augmented batch. One that the user
names runs once, and its outputs are cached.
"""
