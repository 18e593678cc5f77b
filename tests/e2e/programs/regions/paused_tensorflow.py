"""Calls one function in four regions, and changes its weights in place while tracing is paused."""

import ndbisect
import tensorflow as tf

weights = tf.Variable(tf.ones((512, 512)))
x = tf.random.stateless_normal((8, 512), (0, 0))
with ndbisect.region("setup"):
    weights.assign_add(tf.ones((512, 512)))
for name, batch in ("first", x), ("same", x), ("alone", x[2:3]), ("changed", x):
    if name == "changed":
        weights.assign_add(tf.ones((512, 512)))
    with ndbisect.region(name):
        batch * tf.reduce_max(weights, 0)
