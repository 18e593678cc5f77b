probe_sources += files(
  'api.c', 'arguments.c', 'call.c', 'callees.c', 'context.c', 'devices.c', 'digests.c', 'exports.c', 'gpu.c',
  'graphs.c', 'inspect.c', 'kernels.c', 'names.c', 'operands.c', 'origin.c', 'rules.c', 'runs.c', 'stack.c', 'table.c',
  'tensorflow.c', 'tensors.c', 'variables.c', 'variants.c')
