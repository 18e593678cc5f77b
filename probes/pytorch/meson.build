probe_sources += files('probe.c', 'library.c')
if host_machine.cpu_family() == 'x86_64'
  probe_sources += files(
    'attach.c', 'callbacks.c', 'context.c', 'cuda.c', 'distributed.c', 'generator.c', 'graphs.c', 'hooks.c',
    'layout.c', 'marks.c', 'mode.c', 'nodes.c', 'observer.c', 'operands.c', 'operator.c', 'philox.c',
    'region.c', 'rules.c', 'schema.c', 'tensor.c', 'unit.c')
  # fused.c includes the file byte for byte; the header, which is all comments, makes it compile again after a change.
  probe_sources += files('fused.c')
  configure_file(input: 'python/kernels.py', output: 'fused_python.h', capture: true,
    command: ['sed', 's|.*|// &.|', '@INPUT@'])
  probe_sources += files('arguments.c', 'summary.c', 'written.c')
else
  probe_sources += files('unsupported.c')
endif
