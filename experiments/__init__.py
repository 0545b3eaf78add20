"""Measurements behind the docs. Run each from the checkout: python -m experiments.NAME --help"""
