"""Conversion, quantisation, and running exported files. Each library is imported only when it is needed."""
