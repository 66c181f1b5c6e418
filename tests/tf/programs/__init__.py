"""Whole random programs, each compared with in-process TensorFlow. `test_programs.py` runs them.

syntax.py says what a program is, generate.py draws one from a seed, and build.py turns it into ops. run.py runs it
on TensorFlow and on Tryst, search.py judges the two outcomes, and shrink.py makes a failing program small.
"""
