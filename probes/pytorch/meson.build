probe_sources += files(
  'arguments.c', 'attach.c', 'callbacks.c', 'context.c', 'cuda.c', 'distributed.c', 'fused.c', 'generator.c',
  'graphs.c', 'hooks.c', 'layout.c', 'library.c', 'marks.c', 'mode.c', 'nodes.c', 'observer.c', 'operands.c',
  'operator.c', 'optimizers.c', 'philox.c', 'probe.c', 'quiet.c', 'region.c', 'rules.c', 'schema.c', 'summary.c',
  'tensor.c', 'unit.c', 'written.c')
# fused.c includes the file byte for byte; the header, which is all comments, makes it compile again after a change.
configure_file(input: 'python/kernels.py', output: 'fused_python.h', capture: true,
  command: ['sed', 's|.*|// &.|', '@INPUT@'])
