# python.c includes the script byte for byte; the header, which is all comments, makes it compile again when that changes.
probe_sources += files('entropy.c', 'listings.c', 'memory.c', 'python.c', 'settings.c')
configure_file(input: 'patches.py', output: 'pins_python.h', capture: true, command: ['sed', 's|.*|// &.|', '@INPUT@'])
