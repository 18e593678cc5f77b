probe_sources += files('gates.c', 'graphs.c', 'library.c', 'masks.c', 'nodes.c', 'operands.c', 'plan.c', 'regions.c',
  'rows.c', 'sampler.c', 'sharing.c', 'weights.c')
