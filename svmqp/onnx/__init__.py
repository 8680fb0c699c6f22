"""Importing this teaches skl2onnx to convert svmqp's estimators, inside pipelines too.

>>> import numpy as np
>>> from skl2onnx import to_onnx
>>> import svmqp.onnx
>>> from svmqp.estimators import SVC
>>> X = np.array([[1], [3]], dtype=np.float32)
>>> [output.name for output in to_onnx(SVC().fit(X, ["no", "yes"]), X).graph.output]
['label', 'probabilities']
"""

from importlib.util import find_spec

if find_spec("skl2onnx") is None:
    raise ModuleNotFoundError(
        'ONNX needs skl2onnx; in a clone of svmqp, run: pip install ".[onnx]"', name="skl2onnx"
    )

from svmqp.onnx.converters import register

register()
