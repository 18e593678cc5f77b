"""Runs a sample of TensorFlow's kernels, eagerly and fused."""

import numpy as np
import tensorflow as tf

numbers = np.random.default_rng(0)
x, w, bias, images, filters = (
    tf.constant(numbers.normal(size=shape), tf.float32)
    for shape in [(64, 300), (300, 80), (80,), (4, 12, 12, 3), (3, 3, 3, 80)]
)


@tf.function(autograph=False)
def fused(x, w, bias, images, filters):
    with tf.GradientTape() as tape:
        tape.watch([filters, bias])
        features = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(images, filters, 1, "SAME"), bias))
    dense = tf.nn.relu(tf.nn.bias_add(x @ w, bias))
    return dense, tf.sin(tf.tanh(tf.exp(x))), tape.gradient(features, [filters, bias])


fused(x, w, bias, images, filters)
tf.matmul(x, x, transpose_a=True)
tf.math.unsorted_segment_sum(x, numbers.integers(0, 5, 64), 5)
tf.reduce_sum(tf.cast(x, tf.bfloat16), axis=[0])
tf.add_n([x, x, x])
tf.Variable(w).scatter_add(tf.IndexedSlices(x[:20, :80], numbers.integers(0, 5, 20)))
tf.strings.to_number(["1.5"])
