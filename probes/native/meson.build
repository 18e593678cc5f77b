probe_sources += files('modules.c', 'native.c', 'nesting.c', 'rules.c')
