"""The steps that run on a worker: fetch, extract, handle and render.

The driver reaches them only through the functions of resident.py.
"""
