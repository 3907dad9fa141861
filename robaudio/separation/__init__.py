"""Blind source separation: ICA, the permutation solvers, DESM and JADE."""
