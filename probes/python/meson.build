python_probe_sources = files(
  'api.c', 'cache.c', 'calibrate.c', 'files.c', 'functions.c', 'intern.c', 'layers.c', 'lifetimes.c',
  'imports.c', 'modules.c', 'python.c', 'shutdown.c', 'sites.c', 'versions.c', 'wrapping.c')
probe_sources += python_probe_sources + files('pytest.c')
# pytest.c includes the plugin byte for byte; this header of comments makes it compile again when that changes.
configure_file(input: 'pytest_plugin.py', output: 'pytest_plugin.h', capture: true,
  command: ['sed', 's|.*|// &.|', '@INPUT@'])
