"""Calls one function in four regions, and changes its weights while tracing is paused."""

import jax
import jax.numpy as jnp
import ndbisect

scale = jax.jit(lambda weights, x: x * weights[0])
weights = jnp.ones((512, 512))
x = jax.random.normal(jax.random.key(0), (8, 512))
for name, batch in ("first", x), ("same", x), ("alone", x[2:3]), ("changed", x):
    weights = weights + (name == "changed")
    with ndbisect.region(name):
        scale(weights, batch)
