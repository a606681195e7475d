"""Regressors: networks of EML cells with affine leaves."""
